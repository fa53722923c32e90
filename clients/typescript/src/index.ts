export { Custody, type Options } from "./custody.js";
export { CustodyError, type ErrorCode } from "./errors.js";
export type { KindOptions } from "./codec.js";
export type { Kind, Letter, Mailbox, MailboxOptions, Snapshot } from "./kind.js";
export type { ClaimOptions, Session } from "./session.js";
export type { Tx } from "./tx.js";
export type { Frozen, ValueOptions } from "./values.js";
