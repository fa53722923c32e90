// The driver that the suite of all clients talks to. clients/README.md describes its commands.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Custody, CustodyError, type Frozen, type Session, type Snapshot, type Tx } from "custody-client";
import { parse } from "lossless-json";

interface Account {
  Stamp: number;
  Purse: number;
  Stash: number;
  Bag: number[] | null;
  Worn: number[] | null;
}

/** A command has only the members that are not zero. */
interface Command {
  id: number; op: string; in?: number;
  urls: string[]; token: string; name: string; leaseMs?: number; autosaveMs?: number; graceMs?: number; patienceMs?: number; ca?: string;
  kind?: string; record: string; value: Account; keep?: boolean; snapshot: number; wait?: boolean; session: number; stamp?: number;
  sessions?: number[]; key?: string; of: number; letter: string; amount: number; result?: number; code?: boolean; detach?: boolean;
  field: string; json?: string;
}

function assets({ Purse, Stash, Bag, Worn }: Frozen<Account>, add: (asset: string, amount: number) => void): void {
  add("gold", Purse + Stash);
  for (const item of [...(Bag ?? []), ...(Worn ?? [])]) add(`item/${item}`, 1);
}

function renameGold(fields: Record<string, unknown>): void {
  Object.assign(fields, { Stamp: 0, Purse: fields.Gold });
  delete fields.Gold;
}

function open(custody: Custody) {
  const [account, roster] = [custody.kind<Account>("account", { assets }), custody.kind<{ Number: number }>("roster")];
  return {
    custody, account, roster, parcels: account.mailbox<Account>("parcels", { assets }), notes: roster.mailbox<{ Number: number }>("notes"),
    veteran: custody.kind<Account>("veteran", { migrations: [renameGold] }),
    loose: custody.kind<Record<string, unknown>>("loose"),
    sample: custody.kind<{ Inner?: { Count: number } }>("sample", { bigints: ["Int", "Uint", "Duration"], floats: ["Float"] }),
  };
}

let game: ReturnType<typeof open>;
const sessions = new Map<number, Session<Account>>();
const looseSessions = new Map<number, Session<Record<string, unknown>>>();
const snapshots = new Map<number, Snapshot<Account>>();
/** The commands that wait for the function of each transaction. */
const inboxes = new Map<number, { commands: Command[]; wake?: () => void }>();

const say = (line: object) => void process.stdout.write(`${JSON.stringify(line)}\n`);
const exactly = (text: string) => (/^-?\d{16,}$/.test(text) ? BigInt(text) : Number(text));
const kindOf = (c: Command) => (c.kind === "veteran" ? game.veteran : game.account);
const sessionOf = (c: Command) => sessions.get(c.session)!;

async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

async function claim(c: Command): Promise<object> {
  const { id } = c;
  const onMail = async () => {
    say({ id, event: "mail" });
    await sleep(20);
    say({ id, event: "mail done" });
  };
  const options = { waitMs: c.wait ? undefined : 0, onWanted: () => say({ id, event: "wanted" }), onMail };
  const session = await (c.value ? kindOf(c).claimOrCreate(c.record, c.value, options) : kindOf(c).claim(c.record, options));
  sessions.set(id, session);
  void session.done.then(({ code }) => say({ id, event: "ended", error: code }));
  return { value: session.value };
}

const commands: Record<string, (c: Command) => unknown> = {
  async connect({ urls, token, name, leaseMs, autosaveMs, graceMs, patienceMs, ca }) {
    const tls = ca ? { ca: readFileSync(ca) } : undefined;
    game = open(await Custody.connect({ url: urls, token, name, leaseMs, autosaveMs, graceMs, patienceMs, tls, onError() {} }));
  },
  close: () => game.custody.close().catch((error: unknown) => Promise.reject(error instanceof AggregateError ? (error.errors[0] as Error) : (error as Error))),
  create: (c) => game.account.create(c.record, c.value),
  async get(c) {
    const snapshot = await kindOf(c).get(c.record);
    if (c.keep) snapshots.set(c.id, snapshot);
    return { value: snapshot.value };
  },
  put: (c) => game.account.put({ ...snapshots.get(c.snapshot)!, value: c.value }),
  list: async () => ({ values: (await all(game.roster.list())).map(({ value }) => value) }),
  async letters(c) {
    const letters = await all<{ id: string; value: unknown }>((c.kind === "roster" ? game.notes : game.parcels).list(c.record));
    return { ids: letters.map(({ id }) => id), values: letters.map(({ value }) => value) };
  },
  claim,
  view: (c) => ({ value: sessionOf(c).value }),
  update: (c) =>
    sessionOf(c).update((account) => {
      if (account.Stamp !== (c.stamp ?? 0)) throw new Error("the stamp has changed");
      Object.assign(account, c.value);
    }),
  hold: async (c) => void looseSessions.set(c.id, await game.loose.claim(c.record)),
  assign: ({ session, field, json }) => looseSessions.get(session)!.update((value) => void (value[field] = json === undefined ? undefined : parse(json, null, exactly))),
  save: (c) => (looseSessions.get(c.session) ?? sessionOf(c)).save(),
  release: (c) => (looseSessions.get(c.session) ?? sessionOf(c)).release(),
  async tx(c) {
    const members = (c.sessions ?? []).map((number) => sessions.get(number)!);
    const fn = (tx: Tx) => run(c.id, tx);
    try {
      return { result: await (c.key ? game.custody.once(c.key, c.key, members, fn) : game.custody.tx(members, fn)) };
    } finally {
      inboxes.delete(c.id);
    }
  },
  async copy({ record }) {
    const { value } = await game.sample.get(record);
    await game.sample.create(`${record} copy`, value);
    if (!value.Inner) return;
    const session = await game.sample.claim(record);
    await session.update((sample) => sample.Inner!.Count++);
    await session.release();
  },
};

/** The commands of one run of a transaction's function. */
function inside(tx: Tx): typeof commands {
  const handed = new Map<number, Account>();
  return {
    ...commands,
    async edit(c) {
      const value = c.record ? await tx.record(game.account, c.record) : tx.edit(sessionOf(c));
      handed.set(c.id, Object.assign(value, c.value));
      return { value };
    },
    add: (c) => tx.create(game.account, c.record, handed.set(c.id, c.value).get(c.id)!),
    set: (c) => void Object.assign(handed.get(c.of)!, c.value),
    send: (c) => tx.send(game.parcels, c.record, c.value),
    async take(c) {
      const letter = (await all(game.parcels.list(c.record))).find(({ id }) => id === c.letter);
      if (!letter) throw new CustodyError("not_found", "there is no such letter");
      return { value: tx.take(game.parcels, c.record, letter) };
    },
    mint: ({ amount }) => (amount < 0 ? tx.burn("gold", -amount, "test") : tx.mint("gold", amount, "test")),
  };
}

async function run(id: number, tx: Tx): Promise<number> {
  const [known, inbox] = [inside(tx), { commands: [] } as { commands: Command[]; wake?: () => void }];
  inboxes.set(id, inbox);
  say({ id, event: "run" });
  for (let failure: unknown; ; ) {
    if (inbox.commands.length === 0) await new Promise<void>((resolve) => (inbox.wake = resolve));
    const c = inbox.commands.shift()!;
    if (c.op === "return") return c.result ?? 0;
    if (c.op === "throw") throw c.code ? failure : new Error("the function gave up");
    if (c.detach) void known[c.op](c);
    else failure = (await answer(known, c)) ?? failure;
  }
}

/** Carries out a command and replies. Returns its failure, if it has one. */
async function answer(known: typeof commands, c: Command): Promise<unknown> {
  try {
    say({ id: c.id, ...((await known[c.op](c)) as object | undefined) });
  } catch (error) {
    say({ id: c.id, error: error instanceof CustodyError ? error.code : "thrown", message: String(error) });
    return error;
  }
}

createInterface({ input: process.stdin })
  .on("close", () => process.exit())
  .on("line", (line) => {
    const c = JSON.parse(line) as Command;
    if (!c.in) return void answer(commands, c);
    const inbox = inboxes.get(c.in);
    inbox?.commands.push(c);
    inbox?.wake?.();
  });
