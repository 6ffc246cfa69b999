function result({ messageId, body, attributes }) {
  if (body === "broken") return { messageId, status: "ERROR" };
  if (body === "busy" && attributes.ApproximateReceiveCount === "1") {
    return { messageId, status: "RETRY", retryDelayInSeconds: 1 };
  }
  return { messageId, status: "SUCCESS" };
}

exports.handler = async ({ messages }) => ({ messageResults: messages.map(result) });
