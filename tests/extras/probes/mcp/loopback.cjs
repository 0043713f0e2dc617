// A preload for the reference server, which has no option for its host: it listens on loopback, and says on which port.
const net = require("node:net");

const listenAnywhere = net.Server.prototype.listen;
net.Server.prototype.listen = function (...given) {
  this.once("listening", () => console.log(`port ${this.address().port}`));
  return listenAnywhere.call(this, { host: "127.0.0.1", port: 0 }, given.find((each) => typeof each === "function"));
};
