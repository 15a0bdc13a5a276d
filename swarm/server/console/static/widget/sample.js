// @ts-check
// The sample page's tag. Only the browser knows the server's address as a proxy shows it.

import { fill, h } from "../dom.js";

const tag = `<script src="${new URL("widget.js", location.href)}" async></script>`;
const copy = h("button.button.primary", { type: "button", "aria-live": "polite", hidden: !navigator.clipboard }, "Copy the tag");
copy.addEventListener("click", () => navigator.clipboard.writeText(tag).then(() => fill(copy, "Copied")));
fill(document.getElementById("tag"), tag);
fill(document.getElementById("copy"), copy);
