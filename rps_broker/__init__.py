"""The embedded MQTT 3.1.1 broker.

amqtt supplies the packet codecs and the tables of sessions and subscriptions. The rest is here:

    server       opens a port, and runs the broker for the length of a block
    accepting    gives each new client a task
    connection   reads one client's packets, and acts on them
    broker       the sessions and subscriptions, and the delivery of messages
    writer       sends to one client without waiting for it
    retained     the retained messages in memory
    saving       their copy in a data folder
    topic_rules  which topics and filters MQTT allows
"""
