import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import ts from "typescript-eslint";

export default defineConfig(globalIgnores(["dist", "src/gen"]), js.configs.recommended, {
  files: ["**/*.ts", "**/*.cts"],
  extends: [ts.configs.recommendedTypeChecked],
  languageOptions: { parserOptions: { project: ["tsconfig.json", "tsconfig.check.json"], tsconfigRootDir: import.meta.dirname } },
  rules: {
    // The test runner awaits its own tests.
    "@typescript-eslint/no-floating-promises": ["error", { allowForKnownSafeCalls: [{ from: "package", package: "node:test", name: "test" }] }],
  },
});
