// The links that save CSV. A browser gives no cause for a download that fails, so the text is fetched first.

import { download } from "./dom.js";
import { hideReply, showReply } from "./reply.js";
import { request } from "./server.js";

export async function saveCsv(link) {
  const fileName = link.download; // the screen may change while the text is on its way
  showReply("Fetching the CSV…", "pending");
  try {
    download(fileName, new Blob([await request(link.getAttribute("href"), { seconds: 600 })], { type: "text/csv" }));
    hideReply();
  } catch (error) {
    showReply(`No CSV: ${error.message}`, "failed");
  }
}
