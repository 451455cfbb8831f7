"""Creates the topics, and checks that those which exist will keep what the service needs."""

import time

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, ResourceType

from fermtwin.services.stream.connection import PATIENCE_SECONDS, Kafka, KafkaTrouble, timed_out
from fermtwin.services.stream.topics import CONFIGS, INPUTS, MODELS, PARTITIONS, REGISTRY, SNAPSHOTS

MOST_REPLICAS = 3


def create_topics(kafka: Kafka) -> None:
    with kafka.connect(AdminClient) as admin:
        cluster = admin.list_topics(timeout=PATIENCE_SECONDS)
        if not (missing := CONFIGS.keys() - cluster.topics.keys()):
            return
        count = len(cluster.topics[INPUTS].partitions) if INPUTS in cluster.topics else PARTITIONS
        replicas = min(len(cluster.brokers), MOST_REPLICAS)
        # Kafka counts on replicas to outlive a power cut. With none, it has to reach the disk before it answers.
        durable = {"flush.messages": "1"} if replicas == 1 else {"min.insync.replicas": str(replicas - 1)}
        topics = [
            NewTopic(name, 1 if name in (MODELS, REGISTRY) else count, replicas, config=CONFIGS[name] | durable)
            for name in missing
        ]
        for made in admin.create_topics(topics, request_timeout=PATIENCE_SECONDS).values():
            try:
                made.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:  # another worker was quicker
                    raise
        deadline = time.monotonic() + PATIENCE_SECONDS
        while missing - admin.list_topics(timeout=PATIENCE_SECONDS).topics.keys():
            if time.monotonic() > deadline:
                raise timed_out("the new topics")
            time.sleep(0.1)


def check_topics(kafka: Kafka) -> list[str]:
    """Warns of retention that would lose input. Refuses what would lose it unseen, or move tanks."""
    with kafka.connect(AdminClient) as admin:
        topics = admin.list_topics(timeout=PATIENCE_SECONDS).topics
        asked = [ConfigResource(ResourceType.TOPIC, name) for name in (INPUTS, MODELS, SNAPSHOTS, REGISTRY)]
        found = admin.describe_configs(asked, request_timeout=PATIENCE_SECONDS)
        configs = {resource.name: future.result() for resource, future in found.items()}
    if (now := len(topics[INPUTS].partitions)) != (before := len(topics[SNAPSHOTS].partitions)):
        raise KafkaTrouble(f"{INPUTS} has {now} partitions and {SNAPSHOTS} has {before}: tanks cannot change partition")
    if configs.pop(REGISTRY)["cleanup.policy"].value != "compact":
        raise KafkaTrouble(f"{REGISTRY} would lose its devices and users: set cleanup.policy=compact")
    for name, config in configs.items():
        if "compact" in config["cleanup.policy"].value:
            raise KafkaTrouble(f"{name} is compacted, which deletes messages unseen: set cleanup.policy=delete")
    return [
        f"{name} has {limit}={value}, so Kafka will delete what tanks are rebuilt from: set it to -1"
        for name in (INPUTS, MODELS)
        for limit in ("retention.ms", "retention.bytes")
        if (value := configs[name][limit].value) != "-1"
    ]
