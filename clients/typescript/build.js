// Builds the package twice: as ES modules in dist, and as CommonJS in dist/cjs.
import { execSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";

rmSync("dist", { recursive: true, force: true });
execSync("tsc", { stdio: "inherit" });
execSync("tsc --module commonjs --moduleResolution bundler --outDir dist/cjs", { stdio: "inherit" });
writeFileSync("dist/cjs/package.json", '{ "type": "commonjs" }\n');
