import { type AssetOptions, listed, tally } from "./assets.js";
import { changeInPlace, describe } from "./callbacks.js";
import type { KindOptions } from "./codec.js";
import { CustodyError } from "./errors.js";
import type { Holder } from "./holder.js";
import type { Cancel } from "./time.js";
import { type ValueOptions, checkId, decode, encode } from "./values.js";

export interface Letter<M> {
  readonly id: string;
  readonly sent: Date;
  readonly value: M;
}

export interface MailboxOptions<M = unknown> extends ValueOptions, AssetOptions<M> {
  /** Bring old letters up to date, as a kind's do its records. A letter that is no object has the one field `value`. */
  migrations?: KindOptions<unknown>["migrations"];
}

/** Carries letters of type M to the records of one kind. `Tx.send` and `Tx.take` post and remove them. */
export class Mailbox<M> {
  readonly #holder: Holder;
  readonly #options: MailboxOptions<M>;

  /** @internal */
  constructor(holder: Holder, readonly kind: string, readonly name: string, options: MailboxOptions<M>) {
    [this.#holder, this.#options] = [holder, options];
  }

  /** The schema number of the letters that this process reads and sends. */
  get schema(): number {
    return this.#options.migrations?.length ?? 0;
  }

  /** Streams the letters that wait for a record, oldest first. If some cannot be read, it throws `schema` after all the others. */
  async *list(id: string, cancel: Cancel = {}): AsyncGenerator<Letter<M>> {
    let unread: CustodyError | undefined;
    for await (const page of this.#holder.link.pages("ListMail", this.address(id), cancel)) {
      for (const letter of page.letters) {
        let value: M;
        try {
          value = this.#open(letter) as M;
        } catch (cause) {
          const message = `custody: letter ${letter.id} in mailbox ${JSON.stringify(this.name)} cannot be read: ${describe(cause)}`;
          unread ??= new CustodyError("schema", message, { kind: this.kind, id, cause });
          continue;
        }
        yield { id: letter.id, sent: new Date(Number(letter.sentUs) / 1000), value };
      }
    }
    if (unread) throw unread;
  }

  /** Holds operators and other writers to the JSON Schema of a letter while this process is live. */
  async declare(jsonSchema: object, cancel: Cancel = {}): Promise<void> {
    await this.#holder.declare({ kind: this.kind, mailbox: this.name, schema: this.schema, jsonSchema: JSON.stringify(jsonSchema) }, cancel);
  }

  #open({ schema, value: text }: { schema: number; value: string }): unknown {
    if (schema > this.schema) throw new Error(`it is stored at schema ${schema}, and this server knows only ${this.schema}`);
    const value = decode(text, this.#options);
    if (schema === this.schema) return value;
    const bare = !text.trimStart().startsWith("{");
    const fields = (bare ? { value } : value) as Record<string, unknown>;
    for (const migrate of this.#options.migrations!.slice(schema)) changeInPlace(fields, migrate, "a migration");
    return decode(this.encode((bare && Object.keys(fields).join() === "value" ? fields.value : fields) as M), this.#options);
  }

  /** @internal */
  encode(value: M): string {
    return encode(value, "the letter", this.#options);
  }

  /** @internal */
  assets(value: M): Record<string, string> {
    return listed(tally(this.#options, value));
  }

  /** @internal */
  address(id: string): { kind: string; id: string; mailbox: string } {
    return { kind: this.kind, id: checkId(id), mailbox: this.name };
  }
}
