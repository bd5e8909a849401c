//! Opening a log: it holds every event that was ever acknowledged, or it is refused.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use penstock_engine::{Record, Seq};

use super::database::Database;
use super::envelope::Link;
use super::head::Head;
use super::pack::Reader;
use crate::error::{Doing, Error};
use crate::files;
use crate::lock::{self, Lock};

/// The head file's name while its log is being created.
const UNFINISHED_HEAD: &str = "head.new";

/// Opens the log for appending, and gives `replay` every record in order.
pub(super) fn open(
    data_dir: &Path,
    lock: Lock,
    replay: impl FnMut(&Record),
) -> Result<(Arc<Database>, Head), Error> {
    if !has_log(data_dir)? {
        return Ok((Arc::new(create(data_dir, lock)?), Head::open(data_dir)?));
    }
    // The head comes first, so that sled never touches a log in a newer format.
    let mut head = Head::open(data_dir)?;
    let database = Arc::new(Database::open(data_dir, lock)?);
    let tip = check(&database, head.tip(), replay)?;
    // A commit may survive a crash unacknowledged. It is about to be acted on, so from here on
    // losing it is damage. Opening the database has synced it.
    if tip != head.tip() {
        head.advance(tip)?;
    }
    // The crash may also have come just as the head file got its name.
    files::sync(data_dir)?;
    Ok((database, head))
}

/// Opens a private copy of a stopped daemon's log, and gives its last sequence number.
pub(super) fn open_copy(data_dir: &Path) -> Result<(Arc<Database>, Seq), Error> {
    let no_daemon = lock::share(data_dir)?;
    if !has_log(data_dir)? {
        return Err(Error::NoLog { directory: data_dir.to_owned() });
    }
    let acknowledged = Head::read(data_dir)?;
    let database = Arc::new(Database::open_copy(data_dir)?);
    drop(no_daemon);
    let tip = check(&database, acknowledged, |_| {})?;
    Ok((database, tip.seq))
}

/// Whether a log was ever created here. Half of one is damage.
fn has_log(data_dir: &Path) -> Result<bool, Error> {
    let exists = |path: &Path| path.try_exists().doing("read", path);
    let problem = match (exists(&Head::path(data_dir))?, Database::exists(data_dir)?) {
        (true, true) => return Ok(true),
        (false, false) => return Ok(false),
        (false, true) if exists(&data_dir.join(UNFINISHED_HEAD))? => return Ok(false),
        (false, true) => "its head file is missing, so a loss of events could not be noticed",
        (true, false) => "its head file is there, but log/db is missing",
    };
    Err(Error::damaged_log(data_dir, problem))
}

/// sled's own creation is not atomic. So the head file is written first and gets its name last,
/// and until then whatever sled has made holds no event and can be thrown away.
fn create(data_dir: &Path, lock: Lock) -> Result<Database, Error> {
    let (unfinished, directory) = (data_dir.join(UNFINISHED_HEAD), Database::directory(data_dir));
    if unfinished.exists() {
        files::if_present(fs::remove_dir_all(&directory)).doing("remove", &directory)?;
    }
    files::replace(&unfinished, &Head::initial())?;
    let database = Database::open(data_dir, lock)?;
    files::rename(&unfinished, &Head::path(data_dir))?;
    Ok(database)
}

/// Follows the chain to its tip, which must be `acknowledged` or come after it.
fn check(
    database: &Arc<Database>,
    acknowledged: Link,
    mut replay: impl FnMut(&Record),
) -> Result<Link, Error> {
    let mut reader = Reader::new(database.clone(), 1);
    while let Some(record) = reader.next()? {
        if record.seq == acknowledged.seq && reader.tip() != Some(acknowledged) {
            let problem = format!("event {} is not the one that its head file names", record.seq);
            return Err(database.damage(problem));
        }
        replay(&record);
    }
    let tip = reader.tip().unwrap_or_default();
    if tip.seq < acknowledged.seq {
        let (first, last) = (tip.seq + 1, acknowledged.seq);
        return Err(database.damage(format!("acknowledged events {first} to {last} are lost")));
    }
    Ok(tip)
}
