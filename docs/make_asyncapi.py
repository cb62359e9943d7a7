"""Writes the AsyncAPI document to stdout, from the models that the roles use: `make asyncapi`."""

import json
from importlib.metadata import version

from pydantic.json_schema import models_json_schema

from rps_core.protocol.model import Model, Sealed

# The fields' docstrings become their descriptions. pydantic reads them from the source as it
# creates each class, which would add a tenth to every command's start-up, so it is on only here.
for base in (Model, Sealed):
    base.model_config["use_attribute_docstrings"] = True

from rps_core.protocol import topics  # noqa: E402
from rps_core.protocol.messages import Page  # noqa: E402

LOG = "log/{page}"
CHANNELS, RETAINED = topics.CHANNELS | {LOG: Page}, [*topics.RETAINED, LOG]
MODELS = list(dict.fromkeys(CHANNELS.values()))
PARAMETERS = {
    "prefix": {"description": "Set with --prefix.", "default": "rps"},
    "name": {"description": "The tournament, set with --name.", "default": "default"},
}
PAGE = {"page": {"description": "The page's number, from 0."}}

_, schemas = models_json_schema(
    [(model, "validation") for model in MODELS], ref_template="#/components/schemas/{model}"
)
channels, operations = {}, {}
for channel, model in CHANNELS.items():
    key, message = "log" if channel == LOG else channel.replace("/", "_"), model.__name__
    channels[key] = {
        "address": f"{{prefix}}/{{name}}/{channel}",
        "parameters": PARAMETERS | (PAGE if channel == LOG else {}),
        "messages": {message: {"$ref": f"#/components/messages/{message}"}},
    }
    # The document describes rps-live as a whole, which sends everything but the controls.
    action = "receive" if channel == "control" else "send"
    operations[f"{action}_{key}"] = {
        "action": action,
        "channel": {"$ref": f"#/channels/{key}"},
        "bindings": {"mqtt": {"qos": 1, "retain": channel in RETAINED}},
    }

document = {
    "asyncapi": "3.0.0",
    "info": {
        "title": "rps-live",
        "version": version("rps-live"),
        "description": "A Rock Paper Scissors tournament over MQTT. Ignore unknown fields.",
    },
    "defaultContentType": "application/json",
    "servers": {
        "local": {"host": "127.0.0.1:1883", "protocol": "mqtt", "protocolVersion": "3.1.1"}
    },
    "channels": channels,
    "operations": operations,
    "components": {
        "messages": {
            model.__name__: {"payload": {"$ref": f"#/components/schemas/{model.__name__}"}}
            for model in MODELS
        },
        "schemas": schemas["$defs"],
    },
}
print(json.dumps(document, indent=2))
