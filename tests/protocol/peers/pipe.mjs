// The process of a scripted stdio server: it joins its stdin and stdout to the test's loopback port.

import { connect } from "node:net";

const socket = connect({ port: Number(process.argv[2]), host: "127.0.0.1", noDelay: true });
process.stdin.pipe(socket).pipe(process.stdout);
socket.on("close", () => process.stdin.destroy());
