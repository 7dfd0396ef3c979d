import js from "@eslint/js";

// tsc knows the browser's names, and checks them.
export default [js.configs.recommended, { files: ["console.js"], rules: { "no-undef": "off" } }];
