// @ts-check
// JSON whose whole numbers stay exact, however large. An account number can be above 2^53.

const json = /** @type {JSON & {rawJSON?: (text: string) => object}} */ (JSON);

/** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
function keepDigits(_key, value, context) {
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  if (!json.rawJSON || !context) throw new Error("This browser is too old to show a large number exactly. Update it.");
  return json.rawJSON(context.source);
}

/**
 * A number that would be rounded becomes an object, which `JSON.stringify` writes with the digits that it came with.
 * @param {string} text
 */
export const parseExactly = (text) => JSON.parse(text, keepDigits);
