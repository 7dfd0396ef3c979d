// Drives KafkaJS. `interop/driver.py` describes the commands.

import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import process from "node:process";
import { createInterface } from "node:readline";
import kafkajs from "kafkajs";

const { AssignerProtocol, CompressionTypes, ConfigResourceTypes, Kafka, Partitioners, logLevel } = kafkajs;
const { DRIVER_AUTHORITY: authority, DRIVER_USER: username = "", DRIVER_PASSWORD: password = "" } = process.env;
const kafka = new Kafka({
  brokers: [process.argv[2]],
  clientId: "driver",
  logLevel: logLevel.WARN,
  ssl: authority ? { ca: readFileSync(authority) } : false,
  sasl: authority ? { mechanism: "scram-sha-512", username, password } : undefined,
});
const input = createInterface({ input: process.stdin });
const inputClosed = once(input, "close");

/** @param {unknown[]} words */
function say(...words) {
  process.stdout.write(`${words.join(" ")}\n`);
}

/** @param {string[]} words */
async function produce([topic, codec, idempotent, ...records]) {
  const createPartitioner = Partitioners.DefaultPartitioner;
  const producer = kafka.producer({ idempotent: idempotent === "true", createPartitioner });
  const messages = records.map((record) => {
    const [key, value, name, text] = record.split(",");
    return { key, value, headers: { [name]: text } };
  });
  const compression = codec === "gzip" ? CompressionTypes.GZIP : CompressionTypes.None;
  await producer.connect();
  await producer.send({ topic, messages, compression });
  await producer.disconnect();
}

/** @param {string[]} words */
async function consume([topic, groupId, limit]) {
  const consumer = kafka.consumer({ groupId });
  let left = Number(limit);
  const reading = new EventEmitter();
  const finished = Promise.race([inputClosed, once(reading, "enough")]);
  /** @type {number[]} */
  let owned = [];
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    say("revoked", ...owned);
    owned = payload.memberAssignment[topic] ?? [];
    say("assigned", ...owned);
  });
  consumer.on(consumer.events.CRASH, ({ payload }) => {
    throw payload.error;
  });
  await consumer.connect();
  await consumer.subscribe({ topics: [topic], fromBeginning: true });
  await consumer.run({
    autoCommit: false,
    eachMessage: async ({ partition, message }) => {
      if (left === 0) return;
      const headers = Object.entries(message.headers ?? {}).flat();
      say("record", partition, message.offset, [message.key, message.value, ...headers].join(","));
      const offset = String(Number(message.offset) + 1);
      await consumer.commitOffsets([{ topic, partition, offset }]).catch((error) => say("uncommitted", error));
      if (--left === 0) reading.emit("enough");
    },
  });
  await finished;
  await consumer.disconnect();
}

/** @param {string[]} words */
async function administer([command, subject, ...rest]) {
  const admin = kafka.admin();
  const resource = { type: ConfigResourceTypes.TOPIC, name: subject };
  await admin.connect();
  switch (command) {
    case "create": {
      const [count, name, value] = rest;
      const topic = { topic: subject, numPartitions: Number(count), configEntries: [{ name, value }] };
      await admin.createTopics({ topics: [topic] });
      break;
    }
    case "partitions": {
      const { topics } = await admin.fetchTopicMetadata({ topics: [subject] });
      for (const each of topics[0].partitions) say(each.partitionId, each.leader);
      break;
    }
    case "settings": {
      const { resources } = await admin.describeConfigs({ resources: [resource], includeSynonyms: false });
      for (const entry of resources[0].configEntries) say(entry.configName, entry.configValue);
      break;
    }
    case "alter": {
      const configEntries = [{ name: rest[0], value: rest[1] }];
      await admin.alterConfigs({ resources: [{ ...resource, configEntries }], validateOnly: false });
      break;
    }
    case "grow":
      await admin.createPartitions({ topicPartitions: [{ topic: subject, count: Number(rest[0]) }] });
      break;
    case "delete":
      await admin.deleteTopics({ topics: [subject] });
      break;
    case "groups":
      for (const listed of (await admin.listGroups()).groups) say(listed.groupId);
      break;
    case "members": {
      const [group] = (await admin.describeGroups([subject])).groups;
      for (const member of group.members) {
        const owned = AssignerProtocol.MemberAssignment.decode(member.memberAssignment)?.assignment ?? {};
        say(group.state, member.clientId, ...Object.values(owned).flat());
      }
      break;
    }
    case "offsets": {
      const [topic] = await admin.fetchOffsets({ groupId: subject });
      for (const each of topic.partitions) say(each.partition, each.offset);
      break;
    }
    case "delete-group":
      await admin.deleteGroups([subject]);
      break;
    default:
      throw new Error(`unknown command ${command}`);
  }
  await admin.disconnect();
}

for await (const line of input) {
  const words = line.split(" ");
  if (words[0] === "produce") await produce(words.slice(1));
  else if (words[0] === "consume") await consume(words.slice(1));
  else await administer(words);
  say("ok");
}
