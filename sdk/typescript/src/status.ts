// Turns the gRPC status of a failed call into a CoworkError.

import { type ClientError, type Metadata, Status } from "nice-grpc-common";
import { CoworkError, type ErrorCode, type Reason } from "./error.js";
import { Failure } from "./generated/cowork/v1/common.js";

export function errorFromStatus(status: ClientError, trailer: Metadata | undefined, socket: string): CoworkError {
  const code = Status[status.code] as ErrorCode;
  return new CoworkError(code, sentFailure(trailer) ?? describe(status, socket), { cause: status });
}

function sentFailure(trailer: Metadata | undefined): Failure | undefined {
  // A bare Failure, where other servers put a google.rpc.Status.
  const details = trailer?.get("grpc-status-details-bin");
  if (details === undefined) return undefined;
  try {
    const failure = Failure.decode(details);
    return failure.message === "" ? undefined : failure;
  } catch {
    // The status itself still says what went wrong.
    return undefined;
  }
}

function describe(status: ClientError, socket: string): Reason {
  if (status.code === Status.UNAVAILABLE) {
    return {
      category: "CATEGORY_RUNTIME",
      message: `cannot reach coworkd on ${socket}: ${status.details}`,
      hint: "call connect() with no `socket`, or run `cowork daemon start`",
    };
  }
  const isUnknown = status.code === Status.UNIMPLEMENTED;
  return {
    category: "CATEGORY_UNSPECIFIED",
    message: `${status.path} failed on ${socket}: ${status.details}`,
    hint: isUnknown ? "the daemon is older than this SDK; upgrade cowork, and run `cowork daemon start`" : undefined,
  };
}
