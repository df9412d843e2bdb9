"""Scenarios for PyPI's rocketmq, which wraps Apache's C++ client. Every option is the default unless it is the subject.

The arguments are a scenario, a name server, a topic of one queue and a group. A line on standard output asks
the Go test for something that this client cannot do, and a line on standard input is the response.
"""
import os
import queue
import sys
import time
import traceback

from rocketmq.client import Message, Producer, PullConsumer, PushConsumer, RecvMessage, SendStatus
from rocketmq.ffi import MessageModel, dll

NAME, NAMESRV, TOPIC, GROUP = sys.argv[1:]
APACHE = bool(os.environ.get("APACHE"))
DEADLINE = 75
CONSUMED, LATER = 0, 1
SCENARIOS = {}
# This keeps the clients from the garbage collector, which would shut them down.
clients = []


def scenario(run):
    SCENARIOS[run.__name__] = run


def equal(what, got, want):
    assert got == want, f"{what}: got {got!r:.500}, want {want!r:.500}"


def until(what, holds):
    deadline = time.time() + DEADLINE
    while not holds():
        assert time.time() < deadline, f"gave up waiting until {what}"
        time.sleep(0.2)


def ask(request):
    print("?", request, flush=True)
    return sys.stdin.readline()


def start(client, secret=os.environ.get("SECRET")):
    client.set_namesrv_addr(NAMESRV)
    if secret:
        client.set_session_credentials("app", secret, "ALIYUN")
    client.start()
    clients.append(client)
    return client


def producer():
    return start(Producer("p-" + TOPIC))


def message(body, tag=None, topic=TOPIC):
    m = Message(topic)
    m.set_body(body)
    if tag:
        m.set_tags(tag)
    return m


def send(p, *messages):
    for m in messages:
        equal("the send's status", p.send_sync(m).status, SendStatus.OK)


def stored(topic=TOPIC, expression="*", read=lambda m: m.body.decode()):
    PullConsumer.offset_table.clear()
    return [read(m) for m in start(PullConsumer(f"{GROUP}-{len(clients)}")).pull(topic, expression)]


class Inbox:
    """A push consumer, with a record of its deliveries."""

    def __init__(self, expression="*", instance=None, group=GROUP, decide=lambda m: CONSUMED, **options):
        self.bodies, self.times = [], []
        self.consumer = PushConsumer(group, **options)
        if instance:
            self.consumer.set_instance_name(instance)

        def listen(_, handle):
            m = RecvMessage(handle)
            self.times.append(time.time())
            self.bodies.append(m.body.decode())
            return decide(m)

        # The wrapper's subscribe loses the result "later" when it raises the listener's error again.
        dll.Subscribe(self.consumer._handle, TOPIC.encode(), expression.encode())
        self.consumer._register_callback(listen)
        start(self.consumer)

    def expect(self, *want):
        until(f"{want} have come", lambda: len(self.bodies) >= len(want))
        equal("delivered", sorted(self.bodies), sorted(want))


def broadcast_members(p, count, group=GROUP):
    """Starts broadcast members. They begin at the queue's end, so messages are sent until each has had one."""
    members = [Inbox(instance=f"member{i}", group=group, message_model=MessageModel.BROADCASTING) for i in range(count)]
    until("each member consumes", lambda: send(p, message("probe")) or all(m.bodies for m in members))
    return members


@scenario
def sends():
    p, responses = producer(), queue.Queue()
    send(p, message("single"))
    p.send_async(message("async"), responses.put, responses.put)
    equal("the asynchronous send", responses.get(timeout=DEADLINE).status, SendStatus.OK)
    p.send_oneway(message("one-way"))
    got = []
    consumer = PushConsumer(GROUP)
    consumer.subscribe(TOPIC, lambda m: got.append(m.body))
    start(consumer)
    until("all have come", lambda: len(got) >= 3)
    equal("delivered", sorted(got), [b"async", b"one-way", b"single"])


@scenario
def batch():
    equal("the send's status", producer().send_batch([message("a"), message("b")]).status, SendStatus.OK)
    until("the batch is stored", stored)
    if APACHE:  # it reads batch=1 as false, and stores the encoded batch as one message
        equal("messages", len(stored()), 1)
    else:
        equal("stored", stored(), ["a", "b"])


@scenario
def newTopicAndLargeBody():
    topic, body = TOPIC + "-new", "large " * 20_000  # the client compresses from 4 KiB, and sends up to 128
    send(producer(), message(body, topic=topic))
    ask("route " + topic)
    until("it is stored", lambda: stored(topic))
    equal("stored", stored(topic), [body])


@scenario
def pull():
    m = message("héllo", "tag")
    m.set_keys("key")
    m.set_property("colour", "grün")
    sent = producer().send_sync(m)
    until("it is stored", stored)
    equal("the message", stored(read=lambda m: (m.id, m.body.decode(), m.tags, m.keys, m["colour"].decode(), m.queue_offset)),
          [(sent.msg_id, "héllo", b"tag", b"key", "grün", 0)])


@scenario
def tags():
    send(producer(), *(message(tag + str(i), tag) for i, tag in enumerate("ABCA")))
    Inbox("A || C").expect("A0", "C2", "A3")
    equal("pulled", stored(expression="B"), ["B1"])


@scenario
def ordered():
    p, want = producer(), [str(i) for i in range(40)]
    for body in want:
        p.send_orderly(message(body), 7)
    p.send_oneway_orderly(message("one-way"), 7)
    want.append("one-way")
    inbox = Inbox(orderly=True)
    inbox.expect(*want)
    equal("the order", inbox.bodies, want)


@scenario
def broadcast():
    p = producer()
    members = broadcast_members(p, 2)
    send(p, message("last"))
    until("each member has it", lambda: all("last" in m.bodies for m in members))


@scenario
def takesOver():
    p, first = producer(), Inbox(instance="first")
    send(p, message("before"))
    first.expect("before")
    until("the offset is committed", lambda: ask("offset").strip() == "1")
    second = Inbox(instance="second")
    first.consumer.shutdown()
    send(p, message("after"))
    second.expect("after")


@scenario
def delay():
    p, inbox = producer(), Inbox()
    send(p, message("now"))
    inbox.expect("now")
    m, before = message("later"), time.time()
    m.set_delay_time_level(2)
    send(p, m)
    inbox.expect("now", "later")
    assert inbox.times[1] - before >= 1.999, "it came early"


@scenario
def timers():
    p, inbox = producer(), Inbox()
    send(p, message("now"))
    inbox.expect("now")
    before = time.time()
    properties = {"TIMER_DELAY_SEC": 3, "TIMER_DELAY_MS": 3000, "TIMER_DELIVER_MS": int(before * 1000) + 3000}
    for name, value in properties.items():
        m = message(name)
        m.set_property(name, str(value))
        send(p, m)
    inbox.expect("now", *properties)
    assert inbox.times[1] - before >= (1.999 if APACHE else 2.999), "it came early"  # Apache's timers are precise to a second


@scenario
def deadLetter():
    """The client has no limit of its own, so the group's applies."""
    ask("one-retry")
    send(producer(), message("poison"))
    inbox, dead = Inbox(decide=lambda m: LATER), "%DLQ%" + GROUP
    inbox.expect("poison", "poison")
    if APACHE:  # it fails with a NullPointerException on a send-back that names no originTopic, and makes no dead letter
        return
    ask("route " + dead)
    until("there is a dead letter", lambda: stored(dead))
    equal("dead letters", stored(dead, read=lambda m: (m.body, m.reconsume_times, m["RETRY_TOPIC"].decode())), [(b"poison", 2, TOPIC)])


@scenario
def startPosition():
    """The client always asks for the last offset. A clustering group still reads a young queue whole."""
    p = producer()
    send(p, message("old"))
    Inbox().expect("old")
    [member] = broadcast_members(p, 1, GROUP + "-broadcast")
    equal("delivered to the broadcast member", set(member.bodies), {"probe"})


@scenario
def repeatedSend():
    """The client gives each attempt a new key, so no broker can tell a duplicate."""
    p, m = producer(), message("twice")
    first, second = p.send_sync(m), p.send_sync(m)
    assert first.msg_id != second.msg_id, "both attempts have one key"
    Inbox().expect("twice", "twice")


@scenario
def retry():
    send(producer(), message("poison"))
    attempts = []
    Inbox(decide=lambda m: attempts.append(m.reconsume_times) or (LATER if len(attempts) == 1 else CONSUMED)).expect("poison", "poison")
    until("both attempts are noted", lambda: len(attempts) == 2)
    equal("attempts", attempts, [0, 1])


@scenario
def resetWhileLive():
    p, inbox = producer(), Inbox()
    send(p, message("old"))
    inbox.expect("old")
    until("the offset is committed", lambda: ask("offset").strip() == "1")
    ask("reset")
    send(p, message("live"))
    until("the old message comes again", lambda: inbox.bodies.count("old") == 2 and "live" in inbox.bodies)


@scenario
def resetBroadcast():
    p = producer()
    send(p, message("old"))
    until("it is stored", stored)
    [member] = broadcast_members(p, 1)
    ask("reset")
    until("the old message comes", lambda: send(p, message("live")) or "old" in member.bodies)


@scenario
def shownToTools():
    send(producer(), message("a"))
    Inbox().expect("a")
    shown = ask("connections")
    for part in ('"CPP"', '"CLUSTERING"', '"CONSUME_PASSIVELY"', '"CONSUME_FROM_LAST_OFFSET"'):
        assert part in shown, f"no {part} in {shown}"


@scenario
def signed():
    send(producer(), message("a"))
    Inbox().expect("a")
    try:
        start(Producer("p-wrong"), "wrong-secret").send_sync(message("b"))
    except Exception:
        equal("stored", stored(), ["a"])
    else:
        raise AssertionError("a send with a wrong secret was accepted")


# os._exit skips the client's own shutdown, which can take half a minute.
try:
    SCENARIOS[NAME]()
except BaseException:
    traceback.print_exc()
    os._exit(1)
os._exit(0)
