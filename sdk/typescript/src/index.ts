// One CommonJS build serves both `import` and `require`, so that there is only one `CoworkError` for `instanceof`.

import type * as v1 from "./generated/index.cowork.v1.js";

export type { Answer, QuestionAnswer } from "./answer.js";
export type { Client } from "./client.js";
export { connect, type ConnectOptions } from "./connect.js";
export { CoworkError, type ErrorCode } from "./error.js";
export { failures, type JobFailure } from "./failures.js";
export type { JobStream, WaitOptions } from "./job-stream.js";
export type * from "./requests.js";
export type { Services } from "./services.js";
// Types only: the generator's codecs are no part of the API.
export type { v1 };
