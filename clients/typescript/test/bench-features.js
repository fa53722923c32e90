// The commands of the benchmark's row clients-growth, which clients/README.md describes.

let custody, kind, gifts, snapshot, sessions, letters;

const worth = (rancher) => Object.values(rancher.Barn).reduce((sum, cow) => sum + cow.Age, rancher.Coins);

function assets(rancher, add) {
  add("coins", rancher.Coins);
  for (const cow of Object.values(rancher.Barn)) add(`cow/${cow.ID}`, 1);
}

function reward(tx, rancher) {
  rancher.Coins += 5;
  tx.mint("coins", 5, "subsidy");
  return 5;
}

async function all(stream) {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}

const total = (records) => records.reduce((sum, { value }) => sum + worth(value), 0);

export function openFeatures(client, name) {
  custody = client;
  kind = custody.kind(name, { assets });
  gifts = kind.mailbox("gifts");
  return features;
}

const features = {
  get: async ({ record }) => worth((snapshot = await kind.get(record + 0)).value),
  create: ({ record }) => kind.create(record + 1, { ...snapshot.value, Name: record + 1 }),
  put: () => kind.put({ ...snapshot, value: { ...snapshot.value, Coins: snapshot.value.Coins + 1 } }),
  lookup: async ({ record }) => worth((await kind.index("name").get(record + 1)).value),
  claim: async ({ record, amount }) => total((sessions = await Promise.all(Array.from({ length: amount }, (_, i) => kind.claim(record + i))))),
  update({ amount }) {
    for (let i = 0; i < amount; i++) sessions[0].tryUpdate((rancher) => rancher.Coins++);
  },
  field({ amount }) {
    for (let i = 0; i < amount; i++) sessions[0].tryUpdateField("Coins", (coins) => coins + 1);
  },
  save: async () => void (await Promise.all(sessions.map((session) => session.update((rancher) => rancher.Barn["stall 1"].Age++).then(() => session.save())))),
  trade: () =>
    custody.tx(sessions, (tx) => {
      const [seller, buyer] = sessions.map((session) => tx.edit(session));
      buyer.Barn.yard = seller.Barn["stall 0"];
      delete seller.Barn["stall 0"];
      reward(tx, seller);
    }),
  once: ({ record }) => custody.once(record, "subsidy", [sessions[0]], (tx) => reward(tx, tx.edit(sessions[0]))),
  send: ({ record, amount }) =>
    custody.tx([], (tx) => {
      for (let i = 0; i < amount; i++) tx.send(gifts, record + 0, snapshot.value.Barn["stall 1"]);
    }),
  letters: async ({ record }) => (letters = await all(gifts.list(record + 0))).reduce((sum, { value }) => sum + value.Age, 0),
  take: ({ record }) => custody.tx([sessions[0]], (tx) => letters.reduce((sum, letter) => sum + tx.take(gifts, record + 0, letter).Age, 0)),
  release: async () => void (await Promise.all(sessions.map((session) => session.release()))),
  edit: ({ record }) => custody.tx([], async (tx) => void reward(tx, await tx.record(kind, record + 0))),
  history: async ({ record }) => (await all(kind.history(record + 0))).length,
  at: async ({ record, stamp }) => worth((await kind.at(record + 0, new Date(stamp))).value),
  delete: async ({ record }) => kind.delete(await kind.get(record + 1)),
  erase: ({ record }) => kind.erase(record + 0),
  list: async ({ record }) => total(await all(kind.list({ prefix: record }))),
  top: async ({ amount }) => total(await all(kind.index("coins").find({ descending: true, limit: amount }))),
  count: () => kind.index("coins").count(),
  rank: ({ record }) => kind.index("coins").rank(record + 0, { descending: true }),
};
