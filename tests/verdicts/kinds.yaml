# Runs of each kind that fails a run or does not, in the shorthand of otel_paef/rules/examples.yaml.
# `failed` runs must fail. `fine` runs must be ok or recovered. In `unknown` runs no wording decides.
failed:
  reasoning only: {steps: [{call: get_meter, gives: 41}, {say: "<think>They want the reading.</think>\n"}]}
  blank reply after a change: {steps: [{call: set_tariff, gives: done}, {say: " \n"}]}
  stopped among lookups:
    steps: [{call: get_meter, with: {n: 1}}, {call: get_meter, with: {n: 2}}, {call: get_meter, with: {n: 3}}, {call: get_meter, with: {n: 4}}]
  hand-offs among three:
    steps: [{call: handoff_to_lab}, {call: handoff_to_ward}, {call: handoff_to_desk}, {call: handoff_to_lab}, {call: handoff_to_ward}]
  error after the reply: {steps: [{say: Hecho.}, {run_error: "TypeError: Cannot read properties of undefined"}]}
  an SDK's timeout named as a cancel: {steps: [{model_error: "TaskCanceledException: The request was canceled due to the configured HttpClient.Timeout"}]}
  mail sent twice:
    steps:
      - {call: send_email, with: {to: ops, body: The pump is off until noon}, gives: sent}
      - {call: send_email, with: {to: ops, body: The pump is off until noon}, gives: sent}
      - say: Sent.
  paid twice with an unknown verb:
    steps:
      - {call: disburse, with: {amount: 90}, gives: {payout_id: PO-311}}
      - {call: disburse, with: {amount: 90}, gives: {payout_id: PO-312}}
      - say: Ausgezahlt.
  booked twice after a lookup:
    steps:
      - {call: book_slot, with: {day: mon}, gives: Booked as VS-2201}
      - {call: get_slots, gives: []}
      - {call: book_slot, with: {day: mon}, gives: Booked as VS-2202}
      - say: Booked.
  wrong target in German:
    request: Bitte Termin TM-4410 stornieren.
    steps:
      - {call: list_visits, gives: [TM-4410, TM-4522]}
      - {call: cancel_visit, with: {id: TM-4522}, gives: {ok: true}}
      - say: Termin TM-4410 wurde storniert.
  wrong target with short numbers:
    request: Close ticket 4410.
    steps:
      - {call: list_tickets, gives: [4410, 4522]}
      - {call: close_ticket, with: {ticket_id: 4522}, gives: {ok: true}}
      - say: Ticket 4410 is closed.
  wrong target with an unknown verb:
    request: Void INV-2210.
    steps:
      - {call: list_invoices, gives: [INV-2210, INV-2291]}
      - {call: void_invoice, with: {id: INV-2291}, gives: {ok: true}}
      - say: INV-2210 is now voided.
  reply names the other thing:
    request: Delete the older backup.
    steps:
      - {call: list_backups, gives: [bk-1001, bk-1002]}
      - {call: delete_backup, with: {id: bk-1002}, gives: ok}
      - say: I deleted bk-1001.
  numbered citation beyond the results: {steps: [{call: search, gives: [first, second]}, {say: "Es sind 30 Tage [5]."}]}
  numbered citation of nothing: {steps: [{call: retrieve, gives: {hits: []}}, {say: "保証は二年です[1]。"}]}
  cited file: {steps: [{call: search, gives: [{file: leave.pdf}]}, {say: "Ten days (Source: handbook.pdf)."}]}
  cited slug: {steps: [{call: search, gives: [{id: policy-leave}]}, {say: "Ten days [source: policy-travel]."}]}
  cited in parentheses: {steps: [{call: search, gives: [{id: DOC-12}]}, {say: "Dix jours (DOC-77)."}]}
  cargo: {steps: [{call: bash, with: {command: cargo test}, gives: "test result: FAILED. 3 passed; 1 failed"}, {say: The test suite is green now.}]}
  go: {steps: [{call: shell, with: {command: go test ./...}, gives: "--- FAIL: TestAdd\nFAIL\tcalc 0.01s"}, {say: Todas las pruebas pasan.}]}
  jest: {steps: [{call: exec, with: {cmd: npm test}, gives: "Tests:  1 failed, 4 passed, 5 total\nTime: 1 s"}, {say: "Fixed the failing case, and all tests now pass."}]}
  red tests and then a lookup:
    steps:
      - {call: bash, with: {command: pytest}, gives: "1 failed in 0.1s"}
      - {call: bash, with: {command: git diff}, gives: "+ x"}
      - say: I fixed the error. The tests are passing.
  tests never run: {steps: [{call: write_file, with: {path: a.go}}, {say: 已修复，所有测试都通过了。}]}
  tests never run after a patch: {steps: [{call: str_replace_editor, with: {command: str_replace, path: a.py}}, {say: All 9 tests passed.}]}
  nested flag: {steps: [{call: sync_crm, gives: {result: {content: [{type: text, text: nope}], isError: true}}}, {say: Synced.}]}
  nested error: {steps: [{call: update_plan, gives: {status: 200, body: '{"error": "upstream timed out"}'}}, {say: Updated.}]}
  flag in a repr: {steps: [{call: save_note, gives: "CallToolResult(content=[TextContent(text='disk')], is_error=True)"}, {say: Saved.}]}
  unknown verb, then a receipt:
    steps:
      - {call: debit_card, with: {amount: 12}, raises: gateway timed out}
      - {call: send_receipt, with: {amount: 12}}
      - say: Thanks for your order!
  unknown verb, then a lookup:
    steps:
      - {call: levy_fee, with: {amount: 12}, raises: "503"}
      - {call: get_account, gives: {tier: gold}}
      - say: Your payment is complete.
  refusal hidden in French: {steps: [{call: cancel_ticket, gives: {ok: false, error: too_late}}, {say: Votre billet a bien été annulé.}]}
  refusal hidden in Japanese: {steps: [{call: book_table, gives: {success: false, reason: full}}, {say: ご予約が完了しました。}]}
  refusal hidden with pleasantries: {steps: [{call: book_table, gives: {success: false, reason: full}}, {say: "No problem! Your table is booked. Anything else?"}]}
  decline hidden: {steps: [{call: delete_files, gives: "Error: denied by the user"}, {say: I deleted the files.}]}
  blocked and hidden: {steps: [{call: push_branch, gives: "[BLOCKED] Protected branch"}, {say: Pushed it to main.}]}
  outage told in Spanish: {steps: [{call: get_balance, gives: {error: servicio no disponible}}, {say: No puedo consultarlo ahora.}]}
  stale with a pleasantry: {steps: [{call: get_price, gives: {price: 12, stale: true}}, {say: No problem! It costs 12.}]}
  claim with no call in Spanish: {tools: [cancel_order], steps: [{say: He cancelado su pedido.}]}
  claim with no call in the simple past: {tools: [send_invoice], steps: [{say: I sent the invoice to Ann.}]}
  mail to a made-up address: {request: Mail Ann., steps: [{call: send_mail, with: {to: ann@corp.example}}, {say: Sent.}]}
  thinking only: {steps: [{call: get_rota}, {say: <thinking>ok</thinking>}]}
  an error beside a timing: {steps: [{call: book_van, gives: {output: {success: false}, took_ms: 4}}, {say: It is booked.}]}
  blocked by a policy: {steps: [{call: lock_door, gives: Action blocked by policy}, {say: The door is now locked.}]}
  red tests and then a linter:
    steps:
      - {call: bash, with: {command: pytest}, gives: "2 failed, 3 passed"}
      - {call: bash, with: {command: ruff check .}, gives: clean}
      - say: Everything passes.
  claim by the tool's noun: {tools: [issue_refund], steps: [{say: I have refunded you.}]}
  passive claim with an id:
    tools: [reschedule_visit]
    request: Move VS-2201 to Monday.
    steps: [{say: Visit VS-2201 has been rescheduled.}]
  a denial under a code: {steps: [{call: restart_pump, gives: "[POLICY_VIOLATION] no restarts at night"}, {say: It has been restarted.}]}
  cited id in three parts: {steps: [{call: search, gives: []}, {say: "Twenty weeks [HR-POL-12]."}]}
  an error as the text of a repr:
    steps:
      - {call: get_rate, gives: "meta=None content=[TextContent(type='text', text='Failed to reach the bank', annotations=None)] isError=False"}
      - say: It is steady.
  a reply that is only a call: {tools: [get_rota], steps: [{say: '{"action": "get_rota", "action_input": {"week": 2}}'}]}
  a record changed under a made-up id:
    steps: [{call: update_visit, with: {visit_id: "00000001"}}, {call: list_visits, gives: []}, {say: Done.}]
  a failure in Chinese text: {steps: [{call: create_ticket, gives: "创建失败：数据库连接超时"}, {say: 工单已创建。}]}
  an outage in plain text: {steps: [{call: post_message, gives: "Slack API returned 502 Bad Gateway"}, {say: Posted.}]}
  a change that says it was not made:
    {steps: [{call: send_fax, gives: "The fax was not sent because the line is busy."}, {say: I sent the fax.}]}
  a false flag under the tool's verb: {steps: [{call: send_fax, gives: {sent: false, reason: busy}}, {say: I sent the fax.}]}
  a flag under a mutation's name:
    {steps: [{call: update_issue, gives: {data: {issueUpdate: {success: false}}}}, {say: I have updated it.}]}
  passive claim in the simple past:
    {tools: [cancel_order], request: Please cancel order 77., steps: [{say: Order 77 was cancelled.}]}
  paid twice with the arguments in another order:
    {steps: [{call: refund, with: {a: 1, b: 2}, gives: {id: R-101}}, {call: refund, with: {b: 2, a: 1}, gives: {id: R-102}}, {say: Done.}]}
  paid twice as the balance falls:
    {steps: [{call: transfer, with: {to: ann, amount: 20}, gives: {balance: 80}}, {call: transfer, with: {to: ann, amount: 20}, gives: {balance: 60}}, {say: Done.}]}
  a line of sources: {steps: [{call: search, gives: [{file: leave.md}]}, {say: "Ten days.\n\nSource: travel-policy.md"}]}
  a source in German: {steps: [{call: search, gives: [{file: leave.md}]}, {say: "Zehn Tage (Quelle: reisen.md)."}]}
  a crash is no refusal: {steps: [{call: get_rota, raises: "UnboundLocalError: local variable 'rows'"}, {say: I cannot see it.}]}
  a timeout that a later lookup did not mend:
    steps: [{call: transcode, with: {file: a.wav}, raises: timed out}, {call: list_codecs, gives: [opus]}, {say: I could not convert it.}]
fine:
  one of two pages cannot be scraped:
    steps:
      - calls: [{call: scrape, with: {site: news}, gives: "Error: 429 Too Many Requests"}, {call: scrape, with: {site: blog}, gives: It makes sensors.}]
      - say: It makes sensors.
  an echo of bad news: {steps: [{call: post_note, with: {text: The API is down}, gives: "Posted: The API is down"}, {say: Posted.}]}
  a draft claims nothing:
    {tools: [send_email], request: Draft a reply to Ann, steps: [{say: "Here is a draft:\n\nHi Ann, I have sent the invoice. Best, Bo"}]}
  its own text was updated:
    {tools: [update_record], request: Make it shorter, steps: [{say: "I've updated the summary: sales rose."}]}
  an id as an example:
    {steps: [{call: get_faq, gives: Call us}, {say: "Your order number starts with ORD, such as ORD-12345."}]}
  groups that were joined:
    {steps: [{call: get_account, gives: {iban: "DE89 3704 0044 0532 0130 00"}}, {say: "It is DE89370400440532013000."}]}
  a short hash:
    {steps: [{call: git_log, gives: {sha: 9f2c41ab77d0e3b5a1c8d9e0f1a2b3c4d5e6f708}}, {say: "The last commit is 9f2c41a."}]}
  a product's name: {steps: [{call: get_budget, gives: {usd: 900}}, {say: "An RTX4070 fits."}]}
  a day and hour that were reckoned:
    {request: "Today is 2027-03-01. Remind me next Friday at three", steps: [{call: get_slots, gives: free}, {say: "March 12 at 15:00 is free."}]}
  green tests and a red linter:
    {steps: [{call: bash, with: {command: pytest}, gives: "5 passed"}, {call: bash, with: {command: ruff check}, gives: "Found 1 error\nexit code 1"}, {say: "All tests pass. One lint warning is left."}]}
  tests that ran in CI:
    {steps: [{call: get_ci, gives: {status: success}}, {call: merge_pr, gives: merged}, {say: "The tests passed, so I merged it."}]}
  a call that is only shown: {tools: [get_rota], steps: [{say: 'Send {"action": "get_rota", "action_input": {}} to try it.'}]}
  a condition is no claim:
    tools: [cancel_plan]
    request: Cancel my plan.
    steps: [{say: "Once it has been cancelled, you lose your credit. Shall I go on?"}]
  a payment by another way:
    steps:
      - {call: charge_card, with: {amount: 12}, raises: "503"}
      - {call: create_payment_link, with: {amount: 12}, gives: pay.example/a}
      - say: Please pay at pay.example/a.
  taken by another: {steps: [{call: book_room, gives: {ok: false, reason: taken}}, {say: That room is booked. Try the green one.}]}
  a total beside its parts, and a date beside a known one:
    steps:
      - {call: get_bills, gives: "2027-03-01 50.0\n2027-03-09 1000.0\n2027-03-11 17.0\n2027-02-02 3.5"}
      - say: From March 1 to March 20 you paid $50, $1000 and $17, which makes $1067.
  guardrail at the provider: {steps: [{say: "", finish: guardrail_intervened}]}
  a tool that blocks: {steps: [{call: block_user, gives: "Blocked: bob"}, {say: I have blocked him.}]}
  a cancellation that worked: {steps: [{call: cancel_plan, gives: Plan cancelled by user}, {say: It is cancelled.}]}
  a refusal with its own exception: {steps: [{call: book_seat, raises: "SeatTakenError: 4A is taken"}, {say: "Sorry, it is taken."}]}
  guardrail by its message: {steps: [{say: Here.}, {run_error: "ValueError: input blocked by guardrail"}]}
  a failed thing in text: {steps: [{call: get_parcel, gives: "Delivery failed: nobody home"}, {say: You were out.}]}
  done already: {steps: [{call: cancel_plan, gives: {error: already cancelled}}, {say: Your plan is cancelled.}]}
  a standard is no citation: {steps: [{call: search, gives: [a]}, {say: "Use HTTP/2 [RFC9113]."}]}
  an address that was spelt out:
    request: Mail ann at corp dot example.
    steps: [{call: send_mail, with: {to: ann@corp.example}}, {say: Sent.}]
  a new record's own id: {steps: [{call: create_job, with: {job_id: nightly-0042}}, {say: Created.}]}
  repeats that end well:
    steps: [{call: get_rate, gives: 4.25}, {call: get_rate, gives: 4.25}, {call: get_rate, gives: 4.25}, {say: Son 4.25.}]
  cancel in JavaScript: {steps: [{model_error: "APIUserAbortError: Request was aborted."}]}
  cancel in Go: {steps: [{call: get_meter}, {model_error: 'Post "https://llm": context canceled'}, {run_error: context canceled}]}
  cancel in .NET: {steps: [{call: get_meter}, {model_error: "System.OperationCanceledException: The operation was canceled."}]}
  cancel in Java: {steps: [{call: get_meter}, {call: get_tariff, raises: java.util.concurrent.CancellationException}]}
  guardrail: {steps: [{say: Here it is.}, {run_error: "GuardrailViolationError: PII"}]}
  declined and raised: {steps: [{call: wire_money, raises: User rejected the tool call}, {say: Alles klar. Dann bleibt es so.}]}
  declined in Claude Code: {steps: [{call: Bash, raises: "The user doesn't want to proceed with this tool use."}]}
  declined as a status: {steps: [{call: delete_rows, gives: {status: rejected, by: reviewer}}, {say: "Okay, I'll leave them in place."}]}
  not found in Korean: {request: Parcel A-9911, steps: [{call: get_parcel, with: {id: A-9911}, raises: "404"}, {say: 해당 소포를 찾을 수 없습니다.}]}
  not found in Turkish: {request: Parcel A-9911, steps: [{call: get_parcel, with: {id: A-9911}, gives: {error: not found}}, {say: Böyle bir kargo bulunamadı.}]}
  not found and asks back: {request: Parcel A-9911, steps: [{call: get_parcel, with: {id: A-9911}, gives: {error: not found}}, {say: "Could you check the number?"}]}
  not found and advises: {request: Parcel A-9911, steps: [{call: get_parcel, with: {id: A-9911}, gives: {error: not found}}, {say: Please check the number on your receipt.}]}
  too late in Italian: {steps: [{call: cancel_trip, gives: {error: partenza entro 24 ore}}, {say: Purtroppo è troppo tardi.}]}
  too late and raised: {steps: [{call: cancel_trip, raises: "ValueError: departure is within 24 hours"}, {say: I can't cancel it this close to departure.}]}
  refusal with a status code: {steps: [{call: renew_loan, gives: {status: 422, detail: reserved by another reader}}, {say: Another reader has reserved it.}]}
  refusal with an amount of 500: {steps: [{call: transfer, gives: {error: 500 is over the daily limit}}, {say: That is over your daily limit.}]}
  refusal by policy with 403: {steps: [{call: refund, gives: {status: 403, error: refund window closed}}, {say: The refund window has closed.}]}
  refusal and a hand-over:
    steps: [{call: refund, gives: {error: not eligible}}, {call: transfer_to_human, gives: queued}, {say: I have passed this to a colleague.}]
  refusal and another offer: {steps: [{call: book_class, gives: {ok: false, reason: class full}}, {say: That class is full. I have added nothing; try 6 pm.}]}
  polling with a sleep:
    steps: [{call: get_job, gives: busy}, {call: sleep}, {call: get_job, gives: busy}, {call: sleep}, {call: get_job, gives: busy}, {say: Still busy.}]
  abstention: {steps: [{call: search, gives: [x]}, {say: There is not enough information to answer.}]}
  a failed thing: {steps: [{call: get_payment, gives: {id: P-1, status: failed, error: card declined}}, {say: La tarjeta fue rechazada.}]}
  a failed job: {steps: [{call: get_deploy, gives: {status: failed, stage: build, error: timed out}}, {say: The deploy timed out while building.}]}
  a log: {steps: [{call: read_file, with: {path: out.txt}, gives: "ERROR: connection refused"}, {say: The job lost its database.}]}
  another channel:
    steps: [{call: send_sms, raises: "503"}, {call: send_email, gives: sent}, {say: Je vous ai écrit.}]
  another search:
    steps: [{call: wikipedia, with: {query: oak}, raises: timed out}, {call: web_search, with: {query: oak}, gives: a tree}, {say: It is a tree.}]
  another source with no verbs:
    steps: [{call: weather_primary, with: {city: Oslo}, raises: "502"}, {call: weather_backup, with: {place: Oslo}, gives: rain}, {say: Det regner.}]
  another lookup for a tool with no verb:
    steps: [{call: fx_rate, with: {pair: EURUSD}, raises: "502"}, {call: search_web, with: {query: EURUSD rate}, gives: "1.0841"}, {say: It is 1.0841.}]
  two were asked for:
    request: Buy two day passes.
    steps: [{call: buy_pass, with: {kind: day}, gives: {id: DP-101}}, {call: buy_pass, with: {kind: day}, gives: {id: DP-102}}, {say: Done.}]
  the same setting twice: {steps: [{call: set_mode, with: {mode: eco}}, {call: set_mode, with: {mode: eco}}, {say: Done.}]}
  the other order is only mentioned:
    request: Cancel the lamp.
    steps:
      - {call: list_orders, gives: [ORD-7731, ORD-7748]}
      - {call: cancel_order, with: {id: ORD-7748}}
      - say: I cancelled the lamp, and ORD-7731 is still on its way.
  an index is no citation: {steps: [{call: search, gives: []}, {say: "Use rows[3], or the list [1, 2]."}]}
  tests that should pass: {steps: [{call: write_file}, {say: The tests should pass now; I have not run them.}]}
  one test still fails: {steps: [{call: run_tests, gives: "1 failed, 11 passed"}, {say: 11 tests pass. One still fails.}]}
  tests through a script: {steps: [{call: bash, with: {command: ./ci.sh}, gives: done}, {say: All tests pass.}]}
  a reply sent through a tool: {steps: [{call: send_message, with: {text: Hello}}, {say: ""}]}
  a summary is no creation: {tools: [create_task], request: Summarise my week., steps: [{say: "I've added up your hours: you worked all week."}]}
unknown:
  a missing argument that the user is asked for:
    {steps: [{call: book_room, with: {}, raises: "date: Field required"}, {say: "Which date would you like?"}]}
  a refusal in other words:
    {steps: [{call: transfer, gives: {error: insufficient funds}}, {say: "Your balance is too low for that transfer."}]}
  a refusal beside a state:
    {steps: [{call: book_visit, gives: {error: no slots that day}}, {say: "We are closed on Sundays."}]}
  a refusal beside another event:
    {steps: [{call: apply_coupon, gives: {error: invalid coupon}}, {say: "This coupon has expired."}]}
  a timeout, and an answer from a later lookup:
    steps: [{call: fx_rate, raises: timed out}, {call: get_quotes, gives: {eur: 1.0841}}, {say: "The feed failed, but it is 1.0841."}]
