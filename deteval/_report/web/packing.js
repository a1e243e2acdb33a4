// Read what explorer/packing.py wrote.

const TYPES = {
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};

export async function unpack(stream) {
  const buffer = await new Response(
    stream.pipeThrough(new DecompressionStream("deflate")),
  ).arrayBuffer();
  const textLength = new DataView(buffer).getUint32(0, true);
  const text = new TextDecoder().decode(new Uint8Array(buffer, 4, textLength));
  const bytes = new Uint8Array(buffer, 4 + textLength);
  if (!text.includes('"$array"')) return JSON.parse(text);
  return JSON.parse(text, (_, value) => (value?.$array ? array(bytes, ...value.$array) : value));
}

function array(bytes, type, start, length) {
  const values = new TYPES[type](length);
  const target = new Uint8Array(values.buffer);
  const width = values.BYTES_PER_ELEMENT;
  for (let byte = 0; byte < width; byte++) {
    const from = start + byte * length;
    for (let at = 0; at < length; at++) target[at * width + byte] = bytes[from + at];
  }
  return values;
}
