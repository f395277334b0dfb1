import type { Status } from "nice-grpc-common";
import type { Failure, Failure_Category } from "./generated/cowork/v1/common.js";

/** The name of a gRPC status code, such as `NOT_FOUND`. */
export type ErrorCode = keyof typeof Status;

/** What an error says. */
export type Reason = Omit<Failure, "cancelled">;

/** A call that was refused, or a daemon that could not be started or reached. */
export class CoworkError extends Error {
  override readonly name = "CoworkError";
  readonly code: ErrorCode;
  readonly category: Failure_Category;
  /** What to do about it. */
  readonly hint: string | undefined;

  constructor(code: ErrorCode, failure: Reason, options?: { cause?: unknown }) {
    super(failure.message, options);
    this.code = code;
    this.category = failure.category;
    this.hint = failure.hint;
  }
}

/** As the daemon chooses them for a call that it refuses. */
const CODES: Partial<Record<Failure_Category, ErrorCode>> = {
  CATEGORY_USAGE: "INVALID_ARGUMENT",
  CATEGORY_BOUNDARY: "PERMISSION_DENIED",
  CATEGORY_RUNTIME: "FAILED_PRECONDITION",
  CATEGORY_UNANSWERED: "FAILED_PRECONDITION",
};

export function refused(failure: Failure): CoworkError {
  return new CoworkError(CODES[failure.category] ?? "INTERNAL", failure);
}

export function unavailable(message: string, hint: string, cause?: Error | null): CoworkError {
  return new CoworkError("UNAVAILABLE", { category: "CATEGORY_RUNTIME", message, hint }, cause ? { cause } : {});
}
