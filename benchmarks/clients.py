"""What each Kafka client costs a worker, on a real broker: python benchmarks/clients.py

A real worker first takes half an hour of readings from 1,000 tanks. Each client then fetches those inputs by offset and
sends those outputs, in the worker's own portions. It counts CPU time, which other load moves least.
"""

import time
from functools import partial

import confluent_kafka
import kafka
from service import cpu_seconds, installed, send_backlog

from fermtwin.services.storage.kafka.network import use_compiled_codecs
from fermtwin.services.storage.topics import INPUTS, OUTPUTS, PARTITIONS
from fermtwin.services.worker.assigned_partition import MESSAGES_PER_TURN
from fleet import EPOCH, Fleet

TANKS = 1_000
MINUTES = 30
SCRATCH = OUTPUTS["rejected"]  # The copies of the outputs go here.


def fetch_with_librdkafka(address, ends):
    options = {"group.id": "benchmark", "fetch.wait.max.ms": 5, "queued.min.messages": 2_000}
    consumer = confluent_kafka.Consumer({"bootstrap.servers": address, "fetch.queue.backoff.ms": 5} | options)
    for number, start, count in turns(ends):
        consumer.assign([confluent_kafka.TopicPartition(INPUTS, number, start)])
        values = []
        while len(values) < count:
            values += [message.value() for message in consumer.consume(count - len(values), 0.005)]
        consumer.unassign()
    consumer.close()


def fetch_with_kafka_python(address, ends):
    options = {"isolation_level": "read_committed", "fetch_max_wait_ms": 5, "metrics_enabled": False}
    consumer = kafka.KafkaConsumer(bootstrap_servers=address, **options)
    for number, start, count in turns(ends):
        place = kafka.TopicPartition(INPUTS, number)
        if start == 0:  # It is spared a seek between turns, which would throw away what it has fetched.
            consumer.assign([place])
            consumer.seek(place, 0)
        values = []
        while len(values) < count:
            values += [message.value for message in consumer.poll(1_000, count - len(values)).get(place, [])]
    consumer.close()


def turns(ends):
    """Yield the partition, the first offset and the number of inputs of each of a worker's turns."""
    for number, end in ends.items():
        for start in range(0, end, MESSAGES_PER_TURN):
            yield number, start, min(MESSAGES_PER_TURN, end - start)


def send_with_librdkafka(address, portions):
    producer = confluent_kafka.Producer({"bootstrap.servers": address, "enable.idempotence": True})
    for number, portion in enumerate(portions):
        for value in portion:
            producer.produce(SCRATCH, value, b"T1", number % PARTITIONS, on_delivery=lambda *_: None)
        producer.flush()


def send_with_kafka_python(address, portions):
    producer = kafka.KafkaProducer(bootstrap_servers=address, enable_idempotence=True, metrics_enabled=False)
    for number, portion in enumerate(portions):
        for value in portion:
            producer.send(SCRATCH, value, b"T1", partition=number % PARTITIONS)
        producer.flush()
    producer.close()


def least_cpu_s(job):
    """Return the CPU time of the best of three runs, in all of this process's threads."""
    times = []
    for _ in range(3):
        began = time.process_time()
        job()
        times.append(time.process_time() - began)
    return min(times)


def main():
    use_compiled_codecs()
    fleet = Fleet()
    with installed(fleet, TANKS, EPOCH) as site:
        service = site.serve("--external-clock").ready()
        site.settle()
        before_s = cpu_seconds(service)
        ends = send_backlog(site, fleet.readings(TANKS, EPOCH, MINUTES))
        worker_s = cpu_seconds(service) - before_s
        service.stop()
        address, outputs = site.settings["kafka"], [output.model_dump_json().encode() for output in site.outputs()]
        turn_count = len(list(turns(ends)))
        portions = [outputs[first::turn_count] for first in range(turn_count)]
        input_count = sum(ends.values())
        print(f"A worker takes {1e6 * worker_s / input_count:.0f} µs for each of {input_count:,} inputs")
        for path, count, work, librdkafka, kafka_python in (
            ("Fetching", input_count, ends, fetch_with_librdkafka, fetch_with_kafka_python),
            ("Sending", len(outputs), portions, send_with_librdkafka, send_with_kafka_python),
        ):
            base_s, other_s = (least_cpu_s(partial(job, address, work)) for job in (librdkafka, kafka_python))
            print(
                f"{path} {count:,} messages: {1e6 * base_s / count:.1f} µs each with librdkafka, "
                f"{1e6 * other_s / count:.1f} with kafka-python. The difference is {(other_s - base_s) / worker_s:.0%} "
                "of the worker's time"
            )


if __name__ == "__main__":
    main()
