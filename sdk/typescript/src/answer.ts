import type { GatesClient } from "./generated/cowork/v1/gates.js";

/** Options by label or by position from 1 (several only for a multi-select), or free text. */
export type QuestionAnswer = { labels: string[] } | { text: string };

/** `labels` also takes one of the `options` of a gate that is no question. A list answers several questions, in order. */
export type Answer =
  | QuestionAnswer
  | QuestionAnswer[]
  | {
      allow: boolean;
      /** For a fetch: allow its whole host from now on. */
      wholeDomain?: boolean;
      /** What the model is told of a denial. */
      message?: string;
    };

export function answerFields(answer: Answer): Parameters<GatesClient["answerGate"]>[0] {
  if (Array.isArray(answer)) return { answers: { items: answer } };
  if ("labels" in answer) return { choose: answer };
  if ("text" in answer) return { answers: { items: [answer] } };
  return { permission: answer };
}
