import { Code, ConnectError } from "@connectrpc/connect";
import { type Error as WireError, ErrorSchema } from "./gen/custody/v1/custody_pb.js";

/** The server's codes, and the two ways in which a session ends well. */
export type ErrorCode =
  | "invalid" | "key_reused" | "not_found" | "exists" | "conflict" | "busy" | "held" | "lost" | "schema" | "has_mail"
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
  /** @internal The request has no outcome yet. */
  readonly repeat: boolean;

  constructor(
    readonly code: ErrorCode,
    message: string,
    details: { kind?: string; id?: string; holder?: string; repeat?: boolean; cause?: unknown } = {},
  ) {
    super(message, "cause" in details ? { cause: details.cause } : undefined);
    this.kind = details.kind ?? "";
    this.id = details.id ?? "";
    this.holder = details.holder ?? "";
    this.repeat = details.repeat ?? false;
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is CustodyError {
  return error instanceof CustodyError && codes.includes(error.code);
}

/** @internal */
export function fromWire(error: WireError): CustodyError {
  return new CustodyError(error.code as ErrorCode, error.message, error);
}

/** Statuses that, without Custody's detail, suggest that the URL leads somewhere else. */
const MISDIRECTED = [Code.InvalidArgument, Code.Unimplemented, Code.Unauthenticated, Code.PermissionDenied];
/** Node's codes for a certificate that it does not accept, and for a peer that does not speak TLS. */
const TLS_FAILURE = /CERT|^UNABLE_TO_|^INVALID_(CA|PURPOSE)$|^ERR_SSL_WRONG_VERSION|^EPROTO$/;

/** Only Custody's own detail can end a request: any other failure may hide a reply that was replaced on the way. */
export function fromCall(cause: unknown): CustodyError {
  const failed = ConnectError.from(cause);
  const [detail] = failed.findDetails(ErrorSchema);
  if (detail?.code) return fromWire(detail);
  if (TLS_FAILURE.test((failed.cause as NodeJS.ErrnoException | undefined)?.code ?? "")) {
    return new CustodyError("configuration", `custody: TLS failed: ${failed.rawMessage}; check the url and the option tls.ca`, { repeat: true, cause });
  }
  const code = MISDIRECTED.includes(failed.code) ? "configuration" : "unavailable";
  return new CustodyError(code, `custody: no answer from the server: ${failed.message}`, { repeat: true, cause });
}
