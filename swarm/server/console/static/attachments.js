// Choosing files for a message, and showing those that a message has.

import { download, session } from "./api.js";
import { filled, labels } from "./chat/labels.js";
import { button, fill, h, icon, report } from "./dom.js";
import { load, save } from "./saved.js";

const megabytes = (bytes) => `${Math.round(bytes / 1e6)} MB`;
const isPicture = (file) => /\.(png|jpe?g|jfif|gif|webp|avif|hei[cf]|tiff?|bmp)$/i.test(file.name);

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, size: file.size, data: reader.result.split(",").at(-1) });
    reader.onerror = () => reject(new Error(filled(labels.fileUnreadable, file)));
    reader.readAsDataURL(file);
  });
}

function check(file, chosen) {
  const limits = session.team.attachments;
  if (!file.size) throw new Error(filled(labels.fileEmpty, file));
  const most = isPicture(file) ? limits.picture_bytes : limits.bytes;
  if (file.size > most) throw new Error(filled(labels.fileTooLarge, { name: file.name, limit: megabytes(most) }));
  if (chosen.length >= limits.files) throw new Error(filled(labels.tooManyFiles, { limit: limits.files }));
  const room = [...chosen, file].some(isPicture) ? limits.upload_bytes : limits.message_bytes; // The server scales pictures.
  if (chosen.reduce((sum, one) => sum + one.size, file.size) > room) {
    throw new Error(filled(labels.filesTooLarge, { limit: megabytes(room) }));
  }
}

/** The files for the next message. They are kept as a draft is, where the tab's storage has room. */
export function picker(live) {
  const name = `files:${live.id}`;
  const chosen = () => load(name, []);
  const list = h("ul.files", { "aria-label": labels.filesToSend });
  const input = h("input", { type: "file", multiple: true, hidden: true, onchange: () => add(input.files) });
  const open = Object.assign(button(icon("clip"), () => input.click(), "quiet"), { ariaLabel: labels.attach, title: labels.attach });

  function keep(files) {
    save(name, null); // If the new list does not fit, a reload must not bring the old one back.
    save(name, files.length ? files : null);
    fill(list, files.map((file) => {
      const drop = button(icon("cross"), () => keep(chosen().filter((one) => one !== file)), "quiet");
      drop.ariaLabel = filled(labels.removeFile, file);
      return h("li.file", {}, icon("clip"), h("span.title", {}, file.name), drop);
    }));
  }

  async function add(given) {
    const files = [...given];
    input.value = "";
    for (const file of files) {
      try {
        await live.begin?.(); // A new visitor has yet to learn the limits.
        check(file, chosen());
        const read = await encoded(file);
        if (!live.signal.aborted) keep([...chosen(), read]);
      } catch (error) {
        report(error);
      }
    }
  }

  /** Takes the files that are dropped on an element, or pasted into it. */
  function accept(element) {
    element.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
    for (const type of ["drop", "paste"]) {
      element.addEventListener(type, (event) => {
        const given = event.dataTransfer ?? event.clipboardData;
        // Text that is copied from a document comes with a picture of itself.
        if (!given.files.length || (type === "paste" && given.types.includes("text/rtf"))) return;
        event.preventDefault();
        add(given.files);
      });
    }
    return element;
  }

  keep(chosen());
  return {
    list,
    accept,
    controls: [input, open],
    files: () => chosen().map(({ name, data }) => ({ name, data })),
    sent: (files) => keep(chosen().filter((one) => !files.some((file) => file.data === one.data))),
  };
}

/** An address made here has the console's origin, so its type is a picture's or one that no browser opens. */
async function addressOf(live, file, type) {
  const options = { query: { thread: live.id }, staff: live.staff, signal: live.signal };
  const address = URL.createObjectURL(new Blob([await download(`attachments/${file.digest}`, options)], { type }));
  live.signal.addEventListener("abort", () => URL.revokeObjectURL(address));
  return address;
}

function attachment(live, file) {
  const name = file.name || file.media_type;
  async function saveFile() {
    h("a", { href: await addressOf(live, file, "application/octet-stream"), download: file.name || "attachment" }).click();
  }
  const node = button([icon("clip"), h("span.title", {}, name)], saveFile, "file");
  node.title = filled(labels.saveFile, { name });
  if (session.team.attachments.pictures.includes(file.media_type)) {
    const picture = h("img", { alt: name, onload: () => fill(node, picture).classList.add("picture") });
    addressOf(live, file, file.media_type).then((address) => (picture.src = address), () => {}); // its name stays
  }
  return h("li", {}, node);
}

export const attached = (live, files) =>
  files?.length > 0 && h("ul.files", { "aria-label": labels.attachments }, files.map((file) => attachment(live, file)));
