// onnxruntime-web does not show a model's metadata, so it is read from the file's own bytes.
"use strict";

const METADATA_PROPS = 14; // its field number in ONNX's ModelProto

// The number and the bytes of each string or message in a protocol buffer.
function* protobufFields(bytes) {
  let at = 0;
  function varint() {
    let value = 0;
    for (let unit = 1; at < bytes.length; unit *= 128) {
      const byte = bytes[at++];
      value += (byte & 127) * unit;
      if (byte < 128) break;
    }
    return value;
  }
  while (at < bytes.length) {
    const tag = varint();
    const size = varint(); // or the whole value, if it is a number
    if (tag % 8 === 2) {
      yield [Math.floor(tag / 8), bytes.subarray(at, (at += size))];
    }
  }
}

function readMetadata(bytes) {
  const decoder = new TextDecoder();
  const entries = [...protobufFields(bytes)]
    .filter(([number]) => number === METADATA_PROPS)
    .map(([, entry]) => [...protobufFields(entry)].map(([, text]) => decoder.decode(text)));
  return new Map(entries);
}
