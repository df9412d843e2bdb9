"""Makes the calls of the Python client that the test asks for. driver_test.go describes the lines that pass."""

import base64
import itertools
import json
import os
import queue
import sys
import threading

import rocketmq
from rocketmq.grpc_protocol import FilterType

objects, refs, output = {}, itertools.count(1), threading.Lock()


def keep(value):
    ref = next(refs)
    objects[ref] = value
    return ref


def write(line):
    with output:
        print(json.dumps(line), flush=True)


def describe(message, ref):
    return {
        "ref": ref, "id": message.message_id, "topic": message.topic, "body": base64.b64encode(message.body).decode(),
        "tag": message.tag, "keys": list(message.keys), "properties": message.properties, "group": message.message_group,
        "due": message.delivery_timestamp, "attempt": message.delivery_attempt,
    }


class Callback(rocketmq.MessageListener, rocketmq.TransactionChecker):
    def __init__(self, call):
        self.call = call

    def ask(self, message):
        verdict = queue.SimpleQueue()
        write({"call": self.call["call"], "asks": describe(message, keep(verdict))})
        return verdict.get()

    def consume(self, message):
        return rocketmq.ConsumeResult[self.ask(message)]

    def check(self, message):
        verdict = self.ask(message)
        return rocketmq.TransactionResolution.Value("TRANSACTION_RESOLUTION_UNSPECIFIED" if verdict == "UNKNOWN" else verdict)


def configuration(call):
    credentials = rocketmq.Credentials(call.get("user"), call.get("secret"))
    return rocketmq.ClientConfiguration(call["endpoints"], credentials, request_timeout=call["timeout"])


def expression(call):
    return rocketmq.FilterExpression(call["filter"], FilterType.SQL if call["sql"] else FilterType.TAG)


def start(client):
    client.startup()
    return {"ref": keep(client)}


def send(producer, fields, transactional):
    message = rocketmq.Message()
    message.topic, message.body = fields["topic"], base64.b64decode(fields["body"])
    if "tag" in fields:
        message.tag = fields["tag"]
    if "group" in fields:
        message.message_group = fields["group"]
    if "due" in fields:
        message.delivery_timestamp = fields["due"] // 1000
    for key in fields.get("keys", []):
        message.keys = key  # the setter adds one
    for name, value in fields.get("properties", {}).items():
        message.add_property(name, value)
    transaction = producer.begin_transaction() if transactional else None
    receipt = producer.send(message, transaction)
    return {"id": receipt.message_id, "handle": receipt.recall_handle, "ref": keep(transaction)}


def run(call):
    target = objects.get(call["target"])
    match call["verb"]:
        case "producer":
            return start(rocketmq.Producer(configuration(call), [call["topic"]], Callback(call), tls_enable=call["tls"]))
        case "simple":
            return start(rocketmq.SimpleConsumer(
                configuration(call), call["group"], {call["topic"]: expression(call)}, call["seconds"], tls_enable=call["tls"]))
        case "push":
            return start(rocketmq.PushConsumer(
                configuration(call), call["group"], Callback(call), {call["topic"]: expression(call)}, tls_enable=call["tls"]))
        case "send" | "prepare":
            return send(target, call["message"], call["verb"] == "prepare")
        case "recall":
            return {"id": target.recall_message(call["topic"], call["handle"])}
        case "receive":
            return {"messages": [describe(m, keep(m)) for m in target.receive(call["count"], call["seconds"])]}
        case "commit":
            target.commit()
        case "rollback":
            target.rollback()
        case "subscribe":
            target.subscribe(call["topic"], expression(call))
        case "ack":
            target.ack(objects[call["message"]["ref"]])
        case "hide":
            target.change_invisible_duration(objects[call["message"]["ref"]], call["seconds"])
        case "answer":
            target.put(call["verdict"])
        case "close":
            target.shutdown()
        case verb:
            raise ValueError(f"unknown verb {verb}")
    return {}


def serve(call):
    try:
        result = run(call)
    except Exception as error:
        result = {"error": f"{type(error).__name__}: {error}"}
    write({"call": call["call"], **result})


for line in sys.stdin:
    threading.Thread(target=serve, args=[json.loads(line)]).start()
os._exit(0)  # the clients' threads would keep the process alive
