// BullMQ's driver. See ../driver.go for the commands.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Queue, Worker } from "bullmq";

const [redisURL, text] = process.argv.slice(2);
const connection = { host: "127.0.0.1", port: Number(new URL(redisURL).port) };
const queue = new Queue("noop", { connection });
let entered = () => {};

/** @type {Record<string, (count: number) => Promise<number[]>>} */
const commands = {
  async enqueue(count) {
    const began = performance.now();
    let left = count;
    const produce = async () => {
      while (left-- > 0) await queue.add("noop", { text });
    };
    await Promise.all(Array.from({ length: 32 }, produce));
    return [performance.now() - began];
  },

  async drain(count) {
    const began = performance.now();
    const handle = async () => {
      entered();
      return "ok";
    };
    const worker = new Worker("noop", handle, { connection, concurrency: 100 });
    let left = count;
    await new Promise((drained) => worker.on("completed", () => --left === 0 && drained(undefined)));
    return [performance.now() - began];
  },

  async pickup(count) {
    const times = [];
    while (times.length < count) {
      await sleep(10);
      const entry = new Promise((resolve) => (entered = () => resolve(performance.now())));
      const began = performance.now();
      await queue.add("noop", { text });
      times.push((await entry) - began);
    }
    return times;
  },
};

await queue.waitUntilReady();
console.log("[]");
for await (const line of createInterface({ input: process.stdin })) {
  const [name, count] = line.split(" ");
  console.log(JSON.stringify(await commands[name](Number(count))));
}
process.exit(0);
