"""The embedded MQTT broker, which is amqtt with fixes."""
