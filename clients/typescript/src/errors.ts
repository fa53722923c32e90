/** The server's codes, and the two ways in which a session ends well. */
export type ErrorCode =
  | "invalid" | "key_reused" | "not_found" | "exists" | "conflict" | "busy" | "held" | "lost" | "schema" | "has_mail" | "unbalanced"
  | "unauthenticated" | "permission_denied" | "database" | "configuration"
  | "unavailable" | "outcome_unknown" | "overloaded" | "timeout" | "canceled"
  | "released" | "handed_off";

/** Every error but `outcome_unknown` means that nothing was committed. */
export class CustodyError extends Error {
  override readonly name = "CustodyError";
  /** The record, if there is one. */
  readonly kind: string;
  readonly id: string;
  /** For `held`, the name of the server that holds the record. */
  readonly holder: string;
  /** For `exists`, the unique index in which another record has the value. */
  readonly constraint: string;
  /** @internal The request has no outcome yet. */
  readonly repeat: boolean;

  constructor(
    readonly code: ErrorCode,
    message: string,
    details: { kind?: string; id?: string; holder?: string; constraint?: string; repeat?: boolean; cause?: unknown } = {},
  ) {
    super(message, "cause" in details ? { cause: details.cause } : undefined);
    this.kind = details.kind ?? "";
    this.id = details.id ?? "";
    this.holder = details.holder ?? "";
    this.constraint = details.constraint ?? "";
    this.repeat = details.repeat ?? false;
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is CustodyError {
  return error instanceof CustodyError && codes.includes(error.code);
}
