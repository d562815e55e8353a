# Sends all turns of a conversation to one replica. Give it after replicas.yaml:
#
#   otelcol-contrib --config collector.yaml --config replicas.yaml --config conversations.yaml
#
# Use it only if EVERY span and log record of a turn carries the conversation's id. One that lacks it
# goes by its trace id, and so is parted from the rest of its trace. If your key is another, add it here.
processors:
  transform/route:
    trace_statements:
      - set(span.attributes["paef.route"], span.trace_id.string)
      - set(span.attributes["paef.route"], span.attributes["gen_ai.conversation.id"])
        where span.attributes["gen_ai.conversation.id"] != nil
      - set(span.attributes["paef.route"], span.attributes["session.id"])
        where span.attributes["session.id"] != nil
    log_statements:
      - set(log.attributes["paef.route"], log.trace_id.string)
      - set(log.attributes["paef.route"], log.attributes["gen_ai.conversation.id"])
        where log.attributes["gen_ai.conversation.id"] != nil
      - set(log.attributes["paef.route"], log.attributes["session.id"])
        where log.attributes["session.id"] != nil
