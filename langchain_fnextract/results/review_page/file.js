/** The read-only page, whose documents are in its own file. A view is parsed only when it is needed. */
class FileViewer extends Viewer {
  bodies = document.querySelectorAll("script.document");

  loadView(summary) {
    return JSON.parse(this.bodies[summary.index].textContent);
  }

  loadSearchTexts() {
    this.searchTexts ??= new Map(this.summaries.map((summary) => {
      const doc = new DocumentModel(this.loadView(summary), []);
      return [summary.id, doc.rows.map((row) => doc.getSearchText(row))];
    }));
    return this.searchTexts;
  }
}

for (const node of document.querySelectorAll(".app-only")) node.remove();
const viewer = new FileViewer();
const summaries = [...document.querySelectorAll("script.summary")].map((node, index, nodes) => {
  const summary = JSON.parse(node.textContent);
  return { ...summary, id: String(index + 1), name: summary.name ?? (nodes.length > 1 ? `Document ${index + 1}` : "Text") };
});
viewer.runTask(() => viewer.startViewer(summaries, { startsInQueue: false }));
