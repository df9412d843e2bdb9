// Makes the calls of the Node client that the test asks for. driver_test.go describes the lines that pass.

const fs = require('node:fs');
const readline = require('node:readline');
const rocketmq = require('rocketmq-client-nodejs');
const { FilterType, TransactionResolution } = require('rocketmq-client-nodejs/proto/apache/rocketmq/v2/definition_pb');

// The default logger complains of every line that a client writes after closing it.
const log = new console.Console(fs.createWriteStream(`${process.env.HOME}/node.log`));
const logger = { debug() {}, info() {}, warn: log.warn, error: log.error };

const objects = [null];
const keep = value => objects.push(value) - 1;
const write = line => console.log(JSON.stringify(line));

const describe = (message, ref) => ({
  ref, id: message.messageId, topic: message.topic, body: message.body.toString('base64'),
  tag: message.tag, keys: message.keys, properties: Object.fromEntries(message.properties), group: message.messageGroup,
  due: message.deliveryTimestamp?.getTime(), attempt: message.deliveryAttempt,
});

const ask = (call, message) => new Promise(answer => write({ call: call.call, asks: describe(message, keep(answer)) }));
const expression = call => new rocketmq.FilterExpression(call.filter, call.sql ? FilterType.SQL : FilterType.TAG);
const subscription = call => ({ consumerGroup: call.group, subscriptions: new Map([[call.topic, expression(call)]]) });

async function start(Client, call, options) {
  const client = new Client({
    endpoints: call.endpoints, namespace: '', sslEnabled: call.tls, requestTimeout: call.timeout * 1000,
    sessionCredentials: call.user && { accessKey: call.user, accessSecret: call.secret }, logger, ...options,
  });
  await client.startup();
  return { ref: keep(client) };
}

async function send(producer, fields, transaction) {
  const receipt = await producer.send({
    topic: fields.topic, body: Buffer.from(fields.body, 'base64'), tag: fields.tag, keys: fields.keys, messageGroup: fields.group,
    properties: new Map(Object.entries(fields.properties ?? {})), deliveryTimestamp: fields.due && new Date(fields.due),
  }, transaction);
  return { id: receipt.messageId, handle: receipt.recallHandle, ref: keep(transaction) };
}

const verbs = {
  producer: call => start(rocketmq.Producer, call, {
    topic: call.topic,
    checker: { check: async message => TransactionResolution[await ask(call, message)] ?? TransactionResolution.TRANSACTION_RESOLUTION_UNSPECIFIED },
  }),
  simple: call => start(rocketmq.SimpleConsumer, call, { ...subscription(call), awaitDuration: call.seconds * 1000 }),
  push: call => start(rocketmq.PushConsumer, call, {
    ...subscription(call),
    messageListener: { consume: async message => rocketmq.ConsumeResult[await ask(call, message)] },
  }),
  send: (call, producer) => send(producer, call.message),
  prepare: (call, producer) => send(producer, call.message, producer.beginTransaction()),
  recall: async (call, producer) => ({ id: (await producer.recallMessage(call.topic, call.handle)).messageId }),
  receive: async (call, consumer) => ({ messages: (await consumer.receive(call.count, call.seconds * 1000)).map(m => describe(m, keep(m))) }),
  commit: (_, transaction) => transaction.commit(),
  rollback: (_, transaction) => transaction.rollback(),
  subscribe: (call, consumer) => consumer.subscribe(call.topic, expression(call)),
  ack: (call, consumer) => consumer.ack(objects[call.message.ref]),
  hide: (call, consumer) => consumer.changeInvisibleDuration(objects[call.message.ref], call.seconds * 1000),
  answer: (call, answer) => answer(call.verdict),
  close: (_, client) => client.shutdown(),
};

const explain = error => (error.cause ? `${error}: ${explain(error.cause)}` : `${error}`);

readline.createInterface({ input: process.stdin }).on('close', () => process.exit()).on('line', async line => {
  const call = JSON.parse(line);
  try {
    write({ call: call.call, ...await verbs[call.verb](call, objects[call.target]) });
  } catch (error) {
    write({ call: call.call, error: explain(error) });
  }
});
