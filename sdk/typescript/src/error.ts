import type { Status } from "nice-grpc-common";
import type { Failure, Failure_Category } from "./generated/cowork/v1/common.js";

/** The name of a gRPC status code, such as `NOT_FOUND`. */
export type ErrorCode = keyof typeof Status;

/** A call that was refused, or a daemon that could not be started or reached. */
export class CoworkError extends Error {
  override readonly name = "CoworkError";
  readonly code: ErrorCode;
  readonly category: Failure_Category;
  /** What to do about it. */
  readonly hint: string | undefined;

  constructor(code: ErrorCode, failure: Failure, options?: { cause?: unknown }) {
    super(failure.message, options);
    this.code = code;
    this.category = failure.category;
    this.hint = failure.hint;
  }
}
