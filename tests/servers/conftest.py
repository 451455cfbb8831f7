import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

import servers
from release import release_environment

pytest.register_assert_rewrite("installation", "traffic")
from installation import Installation  # noqa: E402


@pytest.fixture
def install(tmp_path):
    """Starts servers of the test's own, and ends them with it."""
    if not (shutil.which("java") and shutil.which("redis-server") and servers.JARS.is_dir()):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs Java, redis-server and Kafka's jars")
    made = []

    def start(broker=None, redis=None, /, **settings):
        broker = broker or servers.kafka(tmp_path / "kafka", servers.free_port())
        made.append(
            Installation(tmp_path, broker, redis or servers.redis(tmp_path / "redis", servers.free_port()), **settings)
        )
        made[-1].redis.start()
        broker.start()
        return made[-1]

    yield start
    for one in made:
        for process in (*one.services, one.broker, one.redis):
            process.kill()
        shutil.rmtree(one.broker.folder / "data")


@pytest.fixture
def site(install):
    return install()


@pytest.fixture
def one_machine(tmp_path):
    """An installation on a data folder, with no server."""
    made = Installation(tmp_path, None, None)
    made.storage.prepare()
    yield made
    for service in made.services:
        service.kill()
    made.storage.database.close()


@pytest.fixture(params=["site", "one_machine"])
def either_site(request):
    """An installation on each back end in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def release():
    """The folder of release 0.1.0. A shallow clone lacks it, and has only the stored files of tests/released."""
    with ExitStack() as stack:
        try:
            environment = stack.enter_context(release_environment())
        except SystemExit as reason:
            pytest.skip(str(reason))
        yield Path(environment["PYTHONPATH"])
