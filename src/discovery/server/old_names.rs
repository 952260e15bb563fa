//! Methods that callers still know under their earlier names.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Interest, Server};
use crate::{
    discovery::{Level, List, Topic},
    wire::Object,
};

impl Server {
    pub fn is_unconfirmed(&self) -> bool {
        self.status().is_stored
    }
    pub fn refresh(&self) {
        self.lists().refresh();
    }
    pub fn distrust(&self, list: List) {
        self.lists().distrust(list);
    }
    pub fn relist(&self, list: List, now: Instant) -> bool {
        self.lists().relist(list, now)
    }
    pub async fn relisted(&self, list: List, deadline: Instant) {
        self.lists().relisted(list, deadline).await;
    }
    pub fn time_to_live(&self, list: List, now: Instant) -> Duration {
        self.lists().time_to_live(list, now)
    }
    pub async fn subscribe(self: &Arc<Self>, topic: Topic) -> Result<Interest, Object> {
        self.subscriptions().subscribe(topic).await
    }
    pub fn subscribe_later(self: &Arc<Self>, topic: Topic) -> Interest {
        self.subscriptions().subscribe_later(topic)
    }
    pub fn want_logs(self: &Arc<Self>, level: Level) {
        self.subscriptions().want_logs(level);
    }
    pub async fn is_told(self: &Arc<Self>) {
        self.subscriptions().synced().await;
    }
}
