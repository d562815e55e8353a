// What page.py wrote into the page.

import { byId } from "./dom.js";

/** @type {PageData} */
export const data = JSON.parse(byId("data").textContent);
export const isLive = !data.saved;

/** An answer other than 200, or none. Its message is for the reader. */
export class SourceError extends Error {
  /** @param {string} message */
  constructor(message, status = 0) {
    super(message[0].toUpperCase() + message.slice(1));
    this.status = status;
  }
}

/** Returns a `SourceError`. Any other error is a bug, and is thrown on. @param {unknown} error */
export function expected(error) {
  if (error instanceof SourceError) return error;
  throw error;
}
