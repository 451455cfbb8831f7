"""Takes readings from devices, by HTTP and MQTT, and puts them on Kafka."""
