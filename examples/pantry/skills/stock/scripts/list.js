const fs = require("fs");

const [file, flag, title] = process.argv.slice(2);
console.log(flag === "--title" ? title : "To buy");
for (const item of JSON.parse(fs.readFileSync(file, "utf8"))) {
  console.log(`- ${item}`);
}
