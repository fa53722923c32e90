import { CustodyError } from "./errors.js";

/** Lets the caller stop waiting. The call then throws `canceled`, or `outcome_unknown` if its commit goes on. */
export interface Cancel {
  signal?: AbortSignal;
}

/** Throws `canceled` if the signal has been aborted. */
export function checkSignal({ signal }: Cancel): void {
  if (signal?.aborted) throw abortError(signal, "canceled");
}

function abortError(signal: AbortSignal, code: "canceled" | "outcome_unknown"): CustodyError {
  return new CustodyError(code, `custody: the call was aborted${code === "canceled" ? "" : ", and its commit goes on"}`, { cause: signal.reason });
}

/** Returns the result of work, or throws `code` as soon as the signal is aborted. */
export function unlessAborted<R>(work: Promise<R>, signal: AbortSignal | undefined, code: "canceled" | "outcome_unknown"): Promise<R> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = () => reject(abortError(signal, code));
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** Returns the result of work, or that of `late` after ms. Without `ref` the wait does not keep the process alive. */
export async function within<R>(work: Promise<R>, ms: number, late: () => R, { ref = true } = {}): Promise<R> {
  let timer: NodeJS.Timeout | undefined;
  const elapsed = new Promise((resolve) => (timer = setTimeout(resolve, ms)));
  if (!ref) timer?.unref();
  try {
    return await Promise.race([work, elapsed.then(late)]);
  } finally {
    clearTimeout(timer);
  }
}
