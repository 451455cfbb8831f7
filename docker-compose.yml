# The service on Kafka and Redis, with monitoring. It needs a .env file: see docs/docker.md.
name: fermtwin

x-server: &server
  restart: unless-stopped
  security_opt: [no-new-privileges:true]
  logging:
    driver: local # which rotates

x-fermtwin: &fermtwin
  <<: *server
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  cap_drop: [ALL]

services:
  fermtwin:
    <<: *fermtwin
    environment:
      FERMTWIN_KAFKA: kafka:9092
      FERMTWIN_REDIS: redis://:${REDIS_PASSWORD:?see docs/docker.md}@redis:6379
      FERMTWIN_MQTT: mqtt://fermtwin:${MQTT_SERVICE_PASSWORD:?see docs/docker.md}@mosquitto:1883
      FERMTWIN_METRICS_TOKEN: ${FERMTWIN_METRICS_TOKEN:?see docs/docker.md}
      # An empty one leaves the default.
      FERMTWIN_NOTIFY: ${FERMTWIN_NOTIFY:-}
      FERMTWIN_TIME_ZONE: ${FERMTWIN_TIME_ZONE:-}
      FERMTWIN_GRAVITY_UNIT: ${FERMTWIN_GRAVITY_UNIT:-}
      FERMTWIN_TEMP_UNIT: ${FERMTWIN_TEMP_UNIT:-}
      FERMTWIN_VOLUME_UNIT: ${FERMTWIN_VOLUME_UNIT:-}
      FERMTWIN_MQTT_TANKS: ${FERMTWIN_MQTT_TANKS:-}
    volumes: [fermtwin:/var/lib/fermtwin] # how far Kafka had got, by which it notices a restore
    ports: ["${CELLAR_ADDRESS:-127.0.0.1}:8750:8750"]
    networks: [default, stores]
    depends_on:
      kafka: {condition: service_healthy}
      redis: {condition: service_healthy}
      mosquitto: {condition: service_healthy}
    stop_grace_period: 1m # to save its state and leave the group

  lookout: # tells the phones if the service dies or hangs
    <<: *fermtwin
    command: [lookout, "http://fermtwin:8750"]
    environment:
      FERMTWIN_NOTIFY: ${FERMTWIN_NOTIFY:-}
    volumes: [fermtwin:/var/lib/fermtwin:ro] # for the phones that were added on the page
    healthcheck: {disable: true} # it has no port

  simulator:
    <<: *fermtwin
    profiles: [simulator]
    command: [simulate, --kafka, --scenario, scenario.toml]
    environment:
      FERMTWIN_KAFKA: kafka:9092
    volumes: [./services/demo/scenario.toml:/etc/fermtwin/scenario.toml:ro]
    networks: [stores]
    depends_on:
      fermtwin: {condition: service_healthy}
    healthcheck: {disable: true} # it has no port
    restart: "no" # or it would pitch its batches again

  kafka:
    <<: *server
    image: apache/kafka:4.3.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_HEAP_OPTS: -Xmx768m
    volumes: [kafka:/var/lib/kafka/data]
    networks: [stores]
    healthcheck:
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/9092"] # Kafka's own tools would start a JVM each time
      interval: 10s
      start_period: 5m
    stop_grace_period: 1m

  redis:
    <<: *server
    image: redis:8.2.9-alpine
    user: redis
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?see docs/docker.md}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?see docs/docker.md}
    volumes: [redis:/data]
    networks: [stores]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 10s
      start_period: 1m

  mosquitto:
    <<: *server
    image: eclipse-mosquitto:2.0.22
    user: mosquitto
    entrypoint: [sh, /mosquitto/config/start.sh]
    working_dir: /mosquitto/data
    environment:
      MQTT_SERVICE_PASSWORD: ${MQTT_SERVICE_PASSWORD:?see docs/docker.md}
      MQTT_DEVICES_PASSWORD: ${MQTT_DEVICES_PASSWORD:?see docs/docker.md}
      MQTT_PLANT_PASSWORD: ${MQTT_PLANT_PASSWORD:?see docs/docker.md}
    volumes: [./deploy/mosquitto:/mosquitto/config:ro, mosquitto:/mosquitto/data]
    ports: ["${CELLAR_ADDRESS:-127.0.0.1}:1883:1883"]
    healthcheck:
      test: [CMD-SHELL, 'mosquitto_sub -h 127.0.0.1 -u fermtwin -P "$$MQTT_SERVICE_PASSWORD" -t health -E -W 5']
      interval: 15s

  prometheus:
    <<: *server
    image: prom/prometheus:v3.5.2
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    secrets: [metrics_token]
    volumes: [./deploy/prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 15s
      start_period: 2m

  grafana:
    <<: *server
    image: grafana/grafana:12.4.16
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?see docs/docker.md}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/cellar.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 15s
      start_period: 2m

networks:
  stores:
    internal: true

secrets:
  metrics_token:
    environment: FERMTWIN_METRICS_TOKEN

volumes:
  fermtwin:
  kafka:
  redis:
  mosquitto:
  prometheus:
  grafana:
