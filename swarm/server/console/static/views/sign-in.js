import { api, finishSigningIn, leaveToSignIn } from "../api.js";
import { field, fill, h } from "../dom.js";
import { save } from "../saved.js";

export function signIn(app, refused, done) {
  // A header can hold only these characters.
  const token = h("input", { type: "password", required: true, autocomplete: "off", pattern: "\\s*[!-~]+\\s*" });
  const onsubmit = (event) => {
    event.preventDefault();
    save("token", token.value.trim());
    done();
  };
  const problem = h("p.problem", { role: "alert" }, refused && "That token was not accepted.");
  const report = (error) => fill(problem, error.message);
  const onclick = () => leaveToSignIn().catch(report);
  const provider = h("button.button", { type: "button", onclick }, "Use single sign-on");
  const form = h(
    "form.card",
    { onsubmit },
    h("img", { src: "console/logo.svg", alt: "" }),
    h("h1", {}, "Sign in to ringswarm"),
    h("p", {}, "Enter the token that you were given. It is kept in this tab only."),
    field("Token", token),
    problem,
    h("button.button.primary", {}, "Sign in"),
  );
  document.title = "Sign in · ringswarm";
  fill(app, h("main.sign-in", {}, form));
  token.focus();
  api("sign-in").then(({ openid }) => openid && form.append(provider), report);
  finishSigningIn().then((signedIn) => signedIn && done(), report);
}
