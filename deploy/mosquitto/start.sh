#!/bin/sh
# Runs Mosquitto in the working folder, with the three logins of the environment.
set -eu
: "${MQTT_SERVICE_PASSWORD:?}" "${MQTT_DEVICES_PASSWORD:?}" "${MQTT_PLANT_PASSWORD:?}"
config=$(dirname "$0")

# Mosquitto wants both files to be its own, and private.
umask 077
cat "$config/acl" > acl
: > passwords
mosquitto_passwd -b passwords fermtwin "$MQTT_SERVICE_PASSWORD"
mosquitto_passwd -b passwords devices "$MQTT_DEVICES_PASSWORD"
mosquitto_passwd -b passwords plant "$MQTT_PLANT_PASSWORD"
exec mosquitto -c "$config/mosquitto.conf"
