// The upload form's list of chosen files. Each row holds a file and the name to play it under.

import { $, cloneTemplate, isDisabled, keepingFocus, setDisabled, setText, setTextOrHide } from "./dom.js";

const SIZE_LIMIT = 8 * 2 ** 20; // the server's limit, checked here so that the file is not sent first

export const fileRows = []; // in the order shown

class FileRow {
  constructor(file) {
    this.file = file;
    this.isNameFixed = false; // until it is, the form may choose another name
    this.node = cloneTemplate("#file-row").firstElementChild;
    this.input = $("input", this.node);
    this.hint = $(".hint", this.node);
    this.error = $(".fault", this.node);
    setText($("span", this.node), file.name);
    this.input.oninput = () => {
      this.isNameFixed = true;
      setTextOrHide(this.error, "");
    };
    $("button", this.node).onclick = ({ target }) => isDisabled(target) || this.remove();
  }

  get name() {
    return this.input.value;
  }

  get isWanted() {
    return this.node.isConnected;
  }

  // The file's name without its extension and accents, reduced to what a tournament's name allows.
  get nameFromFile() {
    const letters = this.file.name.replace(/\.[^.]*$/, "").normalize("NFKD").replace(/\p{M}/gu, "");
    return letters.replace(/[^\w-]+/g, "-").replace(/^-+|-+$/g, "") || "guide";
  }

  // The row that is being sent can no longer be renamed or removed.
  setSending(isSending) {
    this.input.readOnly = isSending;
    setDisabled($("button", this.node), isSending);
  }

  // A browser refuses to read a file that changed after it was chosen. Inside `fetch`, that would
  // look like a network failure, so the file is read first.
  async read() {
    if (this.file.size > SIZE_LIMIT) throw new Error("larger than the limit of 8 MiB");
    return this.file.arrayBuffer().catch(() => {
      throw new Error("this file has changed or moved since it was chosen; choose it again, and it keeps this name");
    });
  }

  remove() {
    fileRows.splice(fileRows.indexOf(this), 1);
    keepingFocus(() => this.node.remove());
  }
}

// A file that failed and is chosen again goes back into its row, and so keeps its name.
export function addFiles(files) {
  for (const file of files) {
    const failed = fileRows.find((row) => row.file.name === file.name && !row.error.hidden);
    if (failed) {
      failed.file = file;
      setTextOrHide(failed.error, "");
    } else {
      fileRows.push(new FileRow(file));
      $("#files").append(fileRows.at(-1).node);
    }
  }
}
