// The suggested questions, one at a time. The rows' clusters are not shown, since they would lead.
let question = 0;

function answerTo(number) {
  const [a, b] = data.questions[number];
  return edited.actions.find(
    ({ kind, rows }) => kind === "answer" && rows[0] === a && rows[1] === b,
  );
}

function drawQuestion() {
  const rows = data.questions[question];
  const given = answerTo(question);
  const line = (header, cells) => element("tr", {}, header, ...cells);
  const names = rows.map((row) =>
    element("th", { scope: "col" }, element("bdi", {}, rowName(row))),
  );
  const lines = columns.map((column) =>
    line(
      element("th", { scope: "row" }, element("bdi", {}, opening(column.name, 30))),
      rows.map((row) => element("td", { dir: "auto" }, cellOf(column, row))),
    ),
  );
  const table = byId("question");
  if (table.dataset.question !== String(question)) {
    table.dataset.question = question;
    table.replaceChildren(
      element("thead", {}, line(element("td"), names)),
      element("tbody", {}, ...lines),
    );
  }
  const answered = data.questions.filter((_, number) => answerTo(number)).length;
  byId("question-count").textContent =
    `${question + 1} of ${data.questions.length}, ${answered} answered`;
  byId("same").ariaPressed = given?.same === true;
  byId("different").ariaPressed = given?.same === false;
  byId("next-question").textContent = given ? "Next" : "Skip";
  setEnabled(byId("previous-question"), question > 0);
  setEnabled(byId("next-question"), question < data.questions.length - 1);
}

function turnQuestion(step) {
  question = Math.min(question + step, data.questions.length - 1);
  drawQuestion();
}

/** Another answer replaces the earlier one, and the same one takes it back. */
function answer(same) {
  const given = answerTo(question);
  if (given?.same === same) return showRefusal(removeEdit(given));
  const refusal = addEdit({ kind: "answer", rows: data.questions[question], same }, given);
  showRefusal(refusal);
  if (!refusal) turnQuestion(1);
}

function startQuestions() {
  if (!data.questions.length) return;
  question = Math.max(
    data.questions.findIndex((_, number) => !answerTo(number)),
    0,
  );
  onPress("same", () => answer(true));
  onPress("different", () => answer(false));
  onPress("previous-question", () => turnQuestion(-1));
  onPress("next-question", () => turnQuestion(1));
  editListeners.push(drawQuestion);
}
