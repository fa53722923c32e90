// A room in the style of Colyseus. In a Colyseus game, Mine extends its Room, and custody.close() goes in gameServer.onShutdown.
// Here standard input stands for the network: type "ada joins", "ada digs" and "ada leaves".
import { createInterface } from "node:readline";
import { Custody, type Session } from "custody-client";

interface Player {
  gold: number;
  items: string[];
}

interface Client {
  readonly userId: string;
  send(message: string): void;
  leave(): void;
}

const custody = await Custody.connect({ url: process.env.CUSTODY_URL ?? "http://127.0.0.1:7480", token: process.env.CUSTODY_TOKEN! });
const players = custody.kind<Player>("player");

class Mine {
  readonly #sessions = new Map<Client, Promise<Session<Player>>>();

  async onJoin(client: Client): Promise<void> {
    // If the player is in another room, here or on another server, that room saves and hands over first.
    const claimed = players.claimOrCreate(client.userId, { gold: 0, items: [] });
    // The promise is what is kept, because a player can leave while the claim is still waiting.
    this.#sessions.set(client, claimed);
    const session = await claimed;
    void session.done.then(() => client.leave());
    client.send(`${session.value.gold} gold`);
  }

  async onDig(client: Client): Promise<void> {
    const session = await this.#sessions.get(client);
    if (!session) return;
    await session.updateField("gold", (gold) => gold + 1);
    client.send(`${session.value.gold} gold`);
  }

  async onLeave(client: Client): Promise<void> {
    const claimed = this.#sessions.get(client);
    this.#sessions.delete(client);
    await (await claimed)?.release();
  }
}

const room = new Mine();
const clients = new Map<string, Client>();
const network = createInterface({ input: process.stdin });

network.on("line", (line) => {
  const [userId = "", verb] = line.split(" ");
  const send = (message: string) => console.log(`to ${userId}: ${message}`);
  if (verb === "joins") clients.set(userId, { userId, send, leave: () => send("goodbye") });
  const client = clients.get(userId);
  if (client) (verb === "joins" ? room.onJoin(client) : verb === "digs" ? room.onDig(client) : room.onLeave(client)).catch(console.error);
});

// Closing saves and releases every player, and then nothing keeps the process alive.
network.once("close", () => void custody.close());
for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => network.close());
