// Lists the pages on which each longer word appears, if there are several.
import * as cairn from "cairn-sdk";

cairn.handle("docs-index", { concurrency: 2 }, async (input: { pages: string[] }, { progress }) => {
  const index = new Map<string, number[]>();
  for (const [i, text] of input.pages.entries()) {
    for (const word of new Set(text.toLowerCase().match(/\p{L}{5,}/gu))) {
      index.set(word, [...(index.get(word) ?? []), i + 1]);
    }
  }
  progress({ words: index.size });
  return Object.fromEntries([...index].filter(([, pages]) => pages.length > 1));
});
