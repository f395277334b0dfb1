// One CommonJS build serves both `import` and `require`, so that there is only one `CoworkError` for `instanceof`.

import type * as v1 from "./generated/index.cowork.v1.js";

export type { Answer, QuestionAnswer } from "./answer.js";
export type { AnswerOptions, CallOptions, Client, ReplayRequest, RunRequest, Scope, WatchOptions } from "./client.js";
export { connect, type ConnectOptions } from "./connect.js";
export { CoworkError, type ErrorCode } from "./error.js";
export type { Services } from "./services.js";
// Types only: the generator's codecs are no part of the API.
export type { v1 };
