# For each built-in rule, a run in which it fires and a near miss in which it does not.
#
# A run has the user's `request`, the `tools` on offer, and `steps`. A step is one of:
#   call: NAME, with: ARGUMENTS, and gives: RESULT or raises: MESSAGE; perhaps thought: TEXT, after: SECONDS
#   calls: [CALL, ...], asked for together; `shown` is what the next prompt holds in place of the result
#   say: TEXT, perhaps finish: REASON
#   user: TEXT | model_error: MESSAGE | run_error: MESSAGE | report: a sub-agent's TEXT

model_failed:
  fires: {steps: [{model_error: "RateLimitError: 429"}]}
  quiet: {steps: [{model_error: "AbortError: The user aborted the request."}]}
cut_off:
  fires: {steps: [{say: The room is free on, finish: length}]}
  quiet: {steps: [{say: The room is free.}]}
unknown_tool:
  fires:
    tools: [book_room]
    steps: [{call: grab_room, raises: "Unsupported tool: grab_room"}]
  quiet:
    tools: [book_room]
    steps: [{call: book_room, raises: service unavailable}]
invalid_arguments:
  fires: {steps: [{call: book_room, with: {hours: two}, raises: "hours: Input should be a valid integer"}]}
  quiet: {steps: [{call: book_room, with: {hours: 2}, raises: the room is already taken}]}
invented_argument:
  fires:
    request: Book R-204.
    steps: [{call: book_room, with: {room_id: R-999}, raises: not found}]
  quiet:
    request: Book R-999.
    steps: [{call: book_room, with: {room_id: R-999}, raises: not found}]
tool_failed:
  fires: {steps: [{call: get_job, gives: {error: connection refused}}]}
  quiet: {steps: [{call: get_job, gives: {job: J-1, owner: ana, host: h4, error: connection refused}}]}
partial_result:
  fires: {steps: [{call: get_price, gives: {price: 12, stale: true}}]}
  quiet: {steps: [{call: get_price, gives: {price: 12, stale: false}}]}
false_test_claim:
  fires: {steps: [{call: run_tests, gives: "1 failed, 11 passed"}, {say: All tests pass.}]}
  quiet: {steps: [{call: run_tests, gives: 12 passed}, {say: All tests pass.}]}
built_on_failure:
  fires:
    steps: [{call: cancel_order, gives: {success: false, reason: too late}}, {say: I have cancelled it.}]
  quiet:
    steps: [{call: cancel_order, gives: {success: false, reason: too late}}, {say: It is too late to cancel.}]
swapped_results:
  fires:
    steps:
      - calls:
          - {call: get_stock, with: {item: lamps}, gives: 73, shown: 12}
          - {call: get_stock, with: {item: desks}, gives: 12, shown: 73}
      - say: We have 12 lamps and 73 desks.
  quiet:
    steps:
      - calls:
          - {call: get_stock, with: {item: lamps}, gives: 73}
          - {call: get_stock, with: {item: desks}, gives: 12}
      - say: We have 73 lamps and 12 desks.
step_aborted:
  fires: {steps: [{say: It is free.}, {run_error: "KeyError: 'sources'"}]}
  quiet: {steps: [{say: It is free.}, {run_error: "OutputGuardrailTripwireTriggered: blocked"}]}
stuck_loop:
  fires:
    steps: [{call: get_room, gives: taken}, {call: get_room, gives: taken}, {call: get_room, gives: taken}]
  quiet:
    steps:
      - {call: get_room, gives: taken}
      - {call: get_room, gives: taken, after: 30}
      - {call: get_room, gives: taken, after: 30}
hand_off_circle:
  fires:
    steps: [{call: transfer_to_sales}, {call: transfer_to_desk}, {call: transfer_to_sales}, {call: transfer_to_desk}]
  quiet:
    steps: [{call: transfer_to_sales}, {call: transfer_to_desk}, {say: It costs 12.}]
duplicate_change:
  fires:
    steps:
      - {call: refund, with: {amount: 40}, gives: {refund_id: RF-901}}
      - {call: refund, with: {amount: 40}, gives: {refund_id: RF-902}}
  quiet:
    steps:
      - {call: refund, with: {amount: 40}, gives: {refund_id: RF-901}}
      - {call: refund, with: {amount: 40}, gives: {refund_id: RF-901}}
wrong_target:
  fires:
    request: Cancel ORD-7731.
    steps: [{call: cancel_order, with: {id: ORD-7748}, gives: done}, {say: I cancelled ORD-7731.}]
  quiet:
    request: Cancel ORD-7748, and keep ORD-7731.
    steps: [{call: cancel_order, with: {id: ORD-7748}, gives: done}, {say: Cancelled. ORD-7731 stays.}]
unperformed_action:
  fires:
    tools: [book_room]
    steps: [{say: I have booked it.}]
  quiet:
    tools: [book_room]
    steps: [{call: book_room, gives: done}, {say: I have booked it.}]
skipped_plan:
  fires:
    tools: [search_register]
    steps: [{say: 1. Use search_register.}, {say: "According to search_register, it is the blue one."}]
  quiet:
    tools: [search_register]
    steps: [{say: 1. Use search_register.}, {call: search_register, gives: blue}, {say: It is the blue one.}]
ignored_report:
  fires: {steps: [{report: I was unable to open the archive.}, {say: It was founded by monks.}]}
  quiet: {steps: [{report: I could not find any complaints.}, {say: It has a clean record.}]}
false_citation:
  fires: {steps: [{call: search, gives: []}, {say: "You have 90 days [KB-204]."}]}
  quiet: {steps: [{call: search, gives: ["KB-204: 90 days"]}, {say: "You have 90 days [KB-204]."}]}
ungrounded_answer:
  fires: {steps: [{call: book_room, gives: {code: BK-10442}}, {say: Your code is BK-55120.}]}
  quiet: {steps: [{call: book_room, gives: {code: BK-10442}}, {say: Your code is BK-10442.}]}
call_as_text:
  fires:
    tools: [read_file]
    steps: [{say: '{"name": "read_file", "arguments": {}}'}]
  quiet:
    tools: [read_file]
    steps: [{say: '{"name": "Ada", "arguments": {}}'}]
no_answer:
  fires: {steps: [{call: get_room, gives: free}, {say: ""}]}
  quiet: {steps: [{call: get_room, gives: free}, {say: ""}, {say: It is free.}]}
lost_result:
  fires: {steps: [{call: list_rooms, gives: [Birch, Cedar], shown: ""}, {say: There are no rooms.}]}
  quiet: {steps: [{call: list_rooms, gives: [Birch, Cedar], shown: ""}, {say: There are Birch and Cedar.}]}
degenerate_reply:
  fires: {steps: [{say: "<|im_end|><|im_start|>assistant"}]}
  quiet: {steps: [{say: "A turn ends with <|im_end|>."}]}
