// `npm run lint` runs from the repository's root, to take in the conformance driver and the example.
import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

export default defineConfig(
  { ignores: ["**/dist/"] },
  js.configs.recommended,
  ts.configs.recommended,
  { languageOptions: { globals: { Buffer: "readonly", console: "readonly", fetch: "readonly", process: "readonly" } } },
  {
    files: ["sdk/typescript/src/**"],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
  },
);
