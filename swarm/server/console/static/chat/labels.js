// @ts-check
// What a chat says to its user. The widget changes these, and the page that holds it can translate them.

/** @type {Record<string, string>} A label named error_CODE replaces the server's message for that code. */
export const labels = {
  conversation: "Conversation",
  you: "You",
  assistant: "Assistant",
  staff: "Staff",
  writing: "is writing…",
  question: "Question",
  unfinished: "Unfinished",
  blocked: "Blocked",
  sources: "Sources",
  passage: "Passage",
  approve: "Yes",
  decline: "No",
  message: "Message",
  send: "Send",
  sending: "Sending…",
  stop: "Stop",
  mailbox: "Mailbox",
  waiting: "Waiting",
  working: "Working",
  retrying: "The model did not answer. Trying again",
  stalled: "Nothing has happened for a while.",
  failed: "This turn failed.",
  stopped: "This turn was stopped.",
  carryOn: "Carry on",
  withStaff: "A member of staff will answer you here.",
  staffDecide: "This waits for a decision by a member of staff. You can go on writing.",
  answerNext: "Your next message answers the question.",
  attach: "Attach files",
  attachments: "Attachments",
  filesToSend: "Files to send",
  removeFile: "Remove {name}",
  saveFile: "Save {name}",
  fileEmpty: "{name} is empty.",
  fileUnreadable: "{name} cannot be read.",
  fileTooLarge: "{name} is larger than the limit of {limit}.",
  tooManyFiles: "A message may have {limit} files.",
  filesTooLarge: "A message's files may be {limit} in all.",
  error_unreachable: "The server cannot be reached.",
};

/** @type {(label: string, values: Record<string, unknown>) => string} */
export const filled = (label, values) => label.replace(/\{(\w+)\}/g, (whole, name) => String(values[name] ?? whole));
