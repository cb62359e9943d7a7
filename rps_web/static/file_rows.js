// The upload form's list of chosen files. Each row holds a file and the name to play it under.

import { $, cloneTemplate, element, keepingFocus, setDisabled, setText } from "./dom.js";
import { RequestError } from "./server.js";

const SIZE_LIMIT = 8 * 2 ** 20; // the server's limit, checked here so that the file is not sent first

export const fileRows = []; // in the order shown

// Different people's guides often have the same file name, so a file always gets a row of its own.
export class FileRow {
  constructor(file, name) {
    this.isNameFixed = Boolean(name); // until it is, the form may choose another name
    this.node = cloneTemplate("#file-row").firstElementChild;
    this.input = $("input", this.node);
    this.hint = $(".hint", this.node);
    this.error = $(".fault", this.node);
    this.input.value = name;
    this.setFile(file);
    this.input.oninput = () => {
      this.isNameFixed = true;
      if (!this.error.matches(".bad-guide")) setText(this.error, "");
    };
    $(".remove", this.node).onclick = () => this.remove();
    const picker = Object.assign(element("input"), { type: "file" });
    picker.onchange = () => {
      this.setFile(picker.files[0]);
      picker.value = ""; // otherwise choosing the same file again is no change
    };
    $(".replace", this.node).onclick = () => picker.click();
    fileRows.push(this);
    $("#files").append(this.node);
  }

  setFile(file) {
    this.file = file;
    setText($("span", this.node), file.name);
    setText(this.error, "");
  }

  get name() {
    return this.input.value;
  }

  get isWanted() {
    return this.node.isConnected;
  }

  // The row that is being sent cannot be changed.
  setSending(isSending) {
    this.input.readOnly = isSending;
    setDisabled($(".remove", this.node), isSending);
  }

  // A browser refuses to read a file that changed after it was chosen. Inside `fetch`, that would
  // look like a network failure, so the file is read first.
  async read() {
    if (this.file.size > SIZE_LIMIT) throw new RequestError("larger than the limit of 8 MiB", 413);
    return this.file.arrayBuffer().catch(() => {
      throw new RequestError("this file has changed or moved since it was chosen, so replace it", 400);
    });
  }

  remove() {
    fileRows.splice(fileRows.indexOf(this), 1);
    keepingFocus(() => this.node.remove());
  }
}
