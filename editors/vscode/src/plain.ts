// Text from a run or a file stays text, wherever VS Code would read markup in it.

/** Without terminal escapes, and without what reorders the characters around it. */
export function printable(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, "\ufffd");
}

export function oneLine(text: string): string {
  return printable(text).replace(/\s+/g, " ").trim();
}

/** For a label, in which `$(name)` would be an icon. */
export function label(text: string): string {
  return oneLine(text).replaceAll("$(", "$\u200b(");
}

/** For a notification, in which `[words](command:…)` would be a link that runs a command. */
export function notice(text: string): string {
  return oneLine(text).replaceAll("](", "]\u200b(");
}

export function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}
